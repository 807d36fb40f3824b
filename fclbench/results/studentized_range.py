"""The quantile behind Tukey's test. scipy.stats has it, but takes a second or more to give it."""

from functools import cache

import numpy as np
from scipy.special import chdtri, ndtr

_NODES = 128
_TAIL = 1e-12
_HALVINGS = 32


@cache
def quantile(probability: float, groups: int, freedom: int) -> float:
    """Of the range of `groups` standard normal values, over an estimate of their deviation.

    For z the largest value and s the estimate, P(range ≤ q s) is the mean of
    (1 − Φ(z − q s) / Φ(z)) ^ (groups − 1). The densities of z and of log s are smooth and die
    away on both sides, so plain sums over even grids are exact to many digits.
    """
    largest = np.linspace(-8, 8, _NODES)
    below = ndtr(largest)
    largest_weights = np.exp(-(largest**2) / 2) * below ** (groups - 1)

    squares = np.geomspace(chdtri(freedom, 1 - _TAIL), chdtri(freedom, _TAIL), _NODES)
    deviations = np.sqrt(squares / freedom)[:, None]
    deviation_weights = np.exp(freedom * np.log(deviations[:, 0]) + (freedom - squares) / 2)

    total = largest_weights.sum() * deviation_weights.sum()
    low, high = 0.0, 64.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        within = (1 - ndtr(largest - middle * deviations) / below) ** (groups - 1)
        if deviation_weights @ within @ largest_weights < probability * total:
            low = middle
        else:
            high = middle
    return (low + high) / 2
