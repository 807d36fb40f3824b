"""Which rows are significantly better than which: Tukey's test, with seeds as blocks."""

import numpy as np
from numpy.typing import NDArray

from fclbench.results.estimates import CONFIDENCE
from fclbench.results.studentized_range import quantile

FEWEST_SEEDS = 3

_ROWS_AT_ONCE = 16


def count_better(scores: NDArray[np.float64], resolution: float) -> NDArray[np.int64]:
    """For each row, how many rows are significantly better. `scores` is … × rows × seeds.

    Tukey's test judges every lead by the variance pooled over all rows. Steady rows then vouch for
    noisy ones, and a sixth of boards can claim a lead that is not there. So a pair is judged by
    the variance of its own differences wherever that is the larger.

    Scores move in steps of `resolution`, so no variance is taken to be below that of rounding.
    """
    rows, seeds = scores.shape[-2:]
    counts = np.zeros(scores.shape[:-1], np.int64)
    if rows < 2:
        return counts
    means = scores.mean(-1, keepdims=True)
    residuals = scores - means
    residuals -= residuals.mean(-2, keepdims=True)
    squares = (residuals**2).sum(-1, keepdims=True)

    # Both `pooled` and `own` are sums of squares of one pair's differences.
    pooled = 2 * squares.sum(-2, keepdims=True) / (rows - 1)
    pooled = np.maximum(pooled, 2 * (seeds - 1) * resolution**2 / 12)
    critical = quantile(CONFIDENCE, rows, (rows - 1) * (seeds - 1))
    scaled = means * np.sqrt(2 * seeds * (seeds - 1)) / critical
    by_seed = residuals.mT.copy()
    for start in range(0, rows, _ROWS_AT_ONCE):
        rivals = np.s_[..., start : start + _ROWS_AT_ONCE, :]
        # A matrix product would wake a pool of threads, which costs more than the work.
        products = np.einsum("...ik,...kj->...ij", residuals[rivals], by_seed)
        own = squares[rivals] + squares.mT - 2 * products
        counts += (scaled[rivals] - scaled.mT > np.sqrt(np.maximum(own, pooled))).sum(-2)
    return counts
