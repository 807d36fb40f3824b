"""What in a collection would spoil a result, without stopping a run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fclbench.data.collection import Collection, Copies, read_copies
from fclbench.data.division import Division, divide
from fclbench.data.table import Indices, Mask
from fclbench.data.tasks import form_tasks
from fclbench.data.wording import some
from fclbench.spec.settings import Settings


def flaws(folder: Path, settings: Settings, seed: int) -> list[str]:
    """One sentence or two for each kind of flaw, with the names of what has it."""
    rows = Collection.open(folder)
    division = divide(rows, settings, seed)
    found = [*_of_classes(rows, settings, division), *_of_clients(division)]
    found += _of_copies(rows, read_copies(folder))
    return [f"{flaw}: {some(names)}. {fix}" for flaw, names, fix in found if names]


def class_sizes(rows: Collection, settings: Settings) -> tuple[Indices, Indices]:
    """The training and the test images of each class, over all tasks."""
    tasks = form_tasks(rows, settings)
    train, test = (
        np.bincount(rows.labels[np.concatenate(side)], minlength=len(rows.class_names))
        for side in ([task.train for task in tasks], [task.test for task in tasks])
    )
    return train, test


def client_names(division: Division) -> list[str]:
    return division.client_names or [f"client {k}" for k in range(division.train_sizes.shape[1])]


_Flaw = tuple[str, list[str], str]


def _of_classes(rows: Collection, settings: Settings, division: Division) -> Iterator[_Flaw]:
    train, test = class_sizes(rows, settings)
    names, fix = rows.class_names, "Add images, or list them in data.exclude."
    yield "Classes with no test image", _where(names, (test == 0) & (train > 0)), fix
    yield "Classes with no training image", _where(names, (train == 0) & (test > 0)), fix
    yield "Classes that occur in no task", _where(names, train + test == 0), fix
    is_trivial = division.classes.sum(1) == 1
    is_trivial &= settings.setting == "task" or len(rows.class_names) == 1
    yield (
        "Tasks with one class to choose from, where every answer is right",
        _where(division.task_names, is_trivial),
        "Give each task at least two classes.",
    )


def _of_clients(division: Division) -> Iterator[_Flaw]:
    names = client_names(division)
    train, test = division.train_sizes.sum(0), division.test_sizes.sum(0)
    fix = "Add images" + ("." if division.client_names else ", raise alpha, or use fewer clients.")
    yield "Clients with no training data", _where(names, train == 0), fix
    yield "Clients with no test image", _where(names, test == 0), fix


def _of_copies(rows: Collection, copies: Copies) -> Iterator[_Flaw]:
    def differing(values: Indices | Mask) -> list[str]:
        """Two places of each image whose copies differ in `values`."""
        places = ({values[row]: place for row, place in own} for own in copies)
        return [" = ".join(list(own.values())[:2]) for own in places if len(own) > 1]

    yield (
        "Identical images in both the training and the test split",
        differing(rows.is_test),
        "They raise the accuracy: remove one of each pair.",
    )
    yield "Identical images under two labels", differing(rows.labels), "Keep the right one."
    sizes, tested = np.bincount(rows.groups), np.bincount(rows.groups, rows.is_test)
    parted = np.flatnonzero((tested > 0) & (tested < sizes))
    # Those that are only copies of one image have been named above.
    copied = {rows.groups[own[0][0]] for own in copies if len(own) == sizes[rows.groups[own[0][0]]]}
    if count := len(set(parted) - copied):
        fix = "Put each group on one side, or remove data.split."
        yield "Groups in both the training and the test split", [f"{count:,}"], fix


def _where(names: Sequence[str], chosen: Mask) -> list[str]:
    return [names[index] for index in np.flatnonzero(chosen).tolist()]
