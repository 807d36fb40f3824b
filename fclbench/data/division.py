"""Deal each task's images among the clients."""

from dataclasses import dataclass

import numpy as np

from fclbench.data.collection import Labelling
from fclbench.data.sampling import members
from fclbench.data.table import Indices, Mask
from fclbench.data.tasks import Task, form_tasks
from fclbench.errors import InputError
from fclbench.spec.seeds import stream_seed
from fclbench.spec.settings import Settings
from fclbench.text import printable


class Hands:
    """Rows and the clients that hold them. Its size does not grow with the number of clients."""

    def __init__(self, rows: Indices, clients: Indices) -> None:
        order = np.lexsort((rows, clients))
        self.rows, self.clients = rows[order], clients[order]

    def of(self, client: int) -> Indices:
        start, stop = np.searchsorted(self.clients, [client, client + 1])
        return self.rows[start:stop].copy()


@dataclass(frozen=True, eq=False)
class Division:
    """Which rows of a collection each client has in each task."""

    task_names: list[str]
    client_names: list[str] | None
    """The real clients, or None where they are drawn."""
    classes: Mask
    """Tasks × classes: whether the class occurs in the task."""
    train_sizes: Indices
    """Tasks × clients."""
    test_sizes: Indices
    _train: list[Hands]
    _test: list[Hands]

    def train(self, task: int, client: int) -> Indices:
        return self._train[task].of(client)

    def test(self, task: int, client: int) -> Indices:
        return self._test[task].of(client)


def count_tasks(collection: Labelling, settings: Settings) -> int:
    """The number of tasks, once it is clear that all of them can be formed."""
    tasks = form_tasks(collection, settings)
    for number, task in enumerate(tasks, 1):
        if not len(task.train) or not len(task.test):
            fix = "leave it out of data.order" if collection.task_names else "use fewer tasks"
            raise InputError(
                f"Task {number} of {collection.name} ({printable(task.name)}) has "
                f"{len(task.train):,} training and {len(task.test):,} test images, and needs both. "
                f"Add images, or {fix}."
            )
    return len(tasks)


def divide(collection: Labelling, settings: Settings, seed: int) -> Division:
    tasks = form_tasks(collection, settings)
    classes = np.zeros((len(tasks), len(collection.class_names)), bool)
    names = collection.client_names
    clients = settings.clients if names is None else len(names)
    train_sizes, test_sizes = np.zeros((2, len(tasks), clients), np.int64)
    train, test = [], []
    for index, task in enumerate(tasks):
        classes[index, task.classes] = True
        if collection.clients is None:
            owners = _draw_clients(collection.labels, task, index, settings, seed)
        else:
            owners = collection.clients[task.train], collection.clients[task.test]
        train_clients, test_clients = owners
        train.append(Hands(task.train, train_clients))
        test.append(Hands(task.test, test_clients))
        np.add.at(train_sizes[index], train_clients, 1)
        np.add.at(test_sizes[index], test_clients, 1)
    task_names = [task.name for task in tasks]
    return Division(task_names, names, classes, train_sizes, test_sizes, train, test)


def _draw_clients(
    labels: Indices, task: Task, index: int, settings: Settings, seed: int
) -> tuple[Indices, Indices]:
    """The client of each training and each test image, by one Dirichlet draw per class."""
    rows = np.concatenate([task.test, task.train])
    clients = np.empty_like(rows)
    for label, own in members(labels[rows]).items():
        random = np.random.default_rng(stream_seed(seed, "partition", index, label))
        borders = random.dirichlet(np.full(settings.clients, settings.alpha)).cumsum()[:-1]
        offset = random.random()
        # Test images are dealt first, so that `max_train` does not move them.
        for side in own[own < len(task.test)], own[own >= len(task.test)]:
            # Evenly spaced points with a random offset: every client gets its share rounded up
            # or down, and exactly its share on average, however few the images.
            points = (random.permutation(len(side)) + offset) / len(side)
            clients[side] = np.searchsorted(borders, points, side="right")
    return clients[len(task.test) :], clients[: len(task.test)]
