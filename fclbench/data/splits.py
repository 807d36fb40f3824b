"""A source's own split, by the names that people give to its sides."""

from collections.abc import Callable, Iterable

import numpy as np

from fclbench.data.table import Column, Mask, fold
from fclbench.errors import InputError, unknown

TRAIN = frozenset({"train", "training"})
TEST = frozenset({"test", "testing"})
VALIDATION = frozenset({"val", "valid", "validation", "dev"})


def are_splits(names: Iterable[str]) -> bool:
    folded = set(map(fold, names))
    return bool(folded & TRAIN) and folded <= TRAIN | TEST | VALIDATION


def beside_splits(names: Iterable[str]) -> list[str]:
    """The names that are no split, if both sides of one are among the others."""
    folded = {name: fold(name) for name in sorted(names)}
    if TRAIN.isdisjoint(folded.values()) or (TEST | VALIDATION).isdisjoint(folded.values()):
        return []
    return [name for name, own in folded.items() if own not in TRAIN | TEST | VALIDATION]


def sides(splits: Column, test_split: str | None, place: Callable[[int], str]) -> tuple[Mask, Mask]:
    """The training rows and the test rows. Only with `test_split` may a split go unused."""
    names = [fold(name) for name in splits.names]
    test = TEST if test_split is None else {fold(test_split)}
    if test_split is not None and fold(test_split) not in names:
        raise unknown("split", test_split, splits.names)
    allowed = TRAIN | TEST | (VALIDATION | test if test_split else set())
    for code, name in enumerate(names):
        if name not in allowed and code in splits.codes:
            raise InputError(
                f"The split of {place(splits.first_row(code))} is {splits.names[code]!r}. Make it "
                "train or test, or set data.test_split to the split to test on."
            )
    is_train = np.array([name in TRAIN for name in names], bool)
    is_test = np.array([name in test for name in names], bool)
    return is_train[splits.codes], is_test[splits.codes]
