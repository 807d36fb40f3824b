"""Scoring: clients count their correct answers, and the counts are divided last."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fclbench.errors import StrategyError
from fclbench.federation.client import Client
from fclbench.federation.images import Batch, Images
from fclbench.federation.packing import Struct
from fclbench.federation.strategy import Strategy

_IMAGES_PER_GROUP = 128  # Enough to fill batches, and few enough to spread over the workers.
_NO_ANSWER = -1


class Counts(Struct):
    """The correct answers of a group of clients."""

    by_task_and_client: Tensor
    by_class: Tensor
    class_sizes: Tensor


def scoring_groups(
    strategy: type[Strategy], sizes: Sequence[int], apart: bool = False
) -> list[list[int]]:
    """The clients with test images. Small ones share batches, if all predict with one model."""
    enough = _IMAGES_PER_GROUP if strategy.predict is Strategy.predict and not apart else 1
    groups: list[list[int]] = []
    filled = enough
    for client, size in enumerate(sizes):
        if size and filled >= enough:
            groups.append([])
            filled = 0
        if size:
            groups[-1].append(client)
            filled += size
    return groups


@torch.no_grad()
def count_correct(
    strategy: Strategy, client: Client, tests: Images, owners: Tensor, classes: int
) -> Counts | None:
    """Score a group's test images, given each one's owner as a place in the group.

    None means that the model's scores are not numbers.
    """
    truth, tasks = tests.y.cpu(), tests.task.cpu()
    answers = torch.empty_like(truth)
    # Only the task setting may tell the task, so elsewhere a batch must not give it away either.
    parts: dict[int | None, Tensor] = {None: tests.index.cpu().argsort()}
    if client.settings.setting == "task":
        parts = {task: (tasks == task).nonzero()[:, 0] for task in tasks.unique().tolist()}
    for task, rows in parts.items():
        batches = client.scan(tests[rows])
        answers[rows] = torch.cat(
            [_answer(strategy, client, b, task, classes) for b in batches]
        ).cpu()
    if (answers == _NO_ANSWER).any():
        return None
    correct, members = answers == truth, int(owners.max()) + 1
    cells = (tasks * members + owners)[correct].bincount(minlength=(client.task + 1) * members)
    by_class, class_sizes = (y.bincount(minlength=classes) for y in (truth[correct], truth))
    return Counts(cells.view(-1, members), by_class, class_sizes)


def _answer(
    strategy: Strategy, client: Client, batch: Batch, task: int | None, classes: int
) -> Tensor:
    with client.autocast():
        scores = strategy.predict(client, batch.x, task)
    if (shape := tuple(getattr(scores, "shape", ()))) != (len(batch), classes):
        raise StrategyError(
            f"`predict` must return a score for each image and class, as a tensor of shape "
            f"{(len(batch), classes)} and not {shape}."
        )
    is_broken = ~(scores < torch.inf).all(1)
    return client.restrict(scores, batch.task).argmax(1).masked_fill(is_broken, _NO_ANSWER)


class Scores:
    """All clients' counts, given their numbers of test images in each task so far."""

    def __init__(self, sizes: NDArray[np.int64], classes: int) -> None:
        self._correct, self._sizes = np.zeros_like(sizes), sizes
        self._class_correct, self._class_sizes = np.zeros((2, classes), np.int64)

    def add(self, group: list[int], counts: Counts) -> None:
        self._correct[:, group] = counts.by_task_and_client.numpy()
        self._class_correct += counts.by_class.numpy()
        self._class_sizes += counts.class_sizes.numpy()

    @property
    def task_sizes(self) -> list[int]:
        return [int(size) for size in self._sizes.sum(1)]

    @property
    def overall(self) -> float:
        return float(self._correct.sum() / self._sizes.sum())

    @property
    def by_task(self) -> list[float | None]:
        return _shares(self._correct.sum(1), self._sizes.sum(1))

    @property
    def by_client(self) -> list[float | None]:
        return _shares(self._correct.sum(0), self._sizes.sum(0))

    @property
    def by_class(self) -> list[float | None]:
        return _shares(self._class_correct, self._class_sizes)


def _shares(correct: NDArray[np.int64], sizes: NDArray[np.int64]) -> list[float | None]:
    pairs = zip(correct.tolist(), sizes.tolist(), strict=True)
    return [count / size if size else None for count, size in pairs]
