"""The rows that no other row beats on every count."""

from collections.abc import Iterable, Sequence

import numpy as np

from fclbench.results.columns import HIGHER_IS_BETTER
from fclbench.results.rows import Row


def front(rows: Iterable[Row], metrics: Sequence[str]) -> list[Row]:
    """The ranked rows for which no other is as good in all the means and better in one.

    A figure that is undefined or withheld counts as the worst, so it earns a row nothing.
    """
    ranked = [row for row in rows if row.rank is not None]
    if not (ranked and metrics):
        return ranked
    merits = np.array([[_merit(row, metric) for row in ranked] for metric in metrics])
    # In this order a row can only be beaten by an earlier one, so the first is on the front.
    left = np.lexsort(-merits)
    kept: list[int] = []
    while left.size:
        rest = merits.take(left, axis=1)
        is_equal = (rest == rest[:, :1]).all(0)
        kept += left[is_equal].tolist()
        left = left[(rest > rest[:, :1]).any(0)]
    return [ranked[index] for index in sorted(kept)]


def _merit(row: Row, metric: str) -> float:
    mean = row.estimate(metric).mean
    if mean is None:
        return -np.inf
    return mean if metric in HIGHER_IS_BETTER else -mean
