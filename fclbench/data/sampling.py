"""Subsets that no seed changes.

Both take rows from the front. Rows are sorted by their digests, which makes that a random draw.
"""

import numpy as np
from numpy.typing import NDArray

from fclbench.data.table import Indices, Mask

TEST_SHARE = 0.2


def hold_out(
    tasks: Indices,
    labels: Indices,
    groups: Indices,
    share: float = TEST_SHARE,
    clients: Indices | None = None,
) -> Mask:
    """Mark `share` of each task and class, as nearly as whole groups allow.

    A group that spans several tasks or classes counts towards those of its first row. With
    `clients`, each gives to what is marked in proportion to what it has.
    """
    _, first, group_of, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    strata = (tasks * (labels.max() + 1) + labels)[first]
    order = np.arange(len(first))
    if clients is not None:
        own_strata = strata * (clients.max() + 1) + clients[first]
        order = np.argsort(_quantiles(own_strata, sizes), kind="stable")
    is_marked = np.empty(len(first), bool)
    is_marked[order] = _quantiles(strata[order], sizes[order]) < share
    return is_marked[group_of]


def fair_subset(labels: Indices, size: int) -> Indices:
    """The positions of at most `size` rows in the classes' proportions. Smaller subsets nest."""
    quantiles = _quantiles(labels, np.ones_like(labels))
    return np.sort(np.argsort(quantiles, kind="stable")[:size])


def members(keys: Indices) -> dict[int, Indices]:
    """The ascending positions at which each key occurs."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def _quantiles(strata: Indices, sizes: Indices) -> NDArray[np.float64]:
    """Where the middle of each item lies within its stratum, from 0 to 1."""
    quantiles = np.empty(len(strata))
    for items in members(strata).values():
        ends = np.cumsum(sizes[items])
        quantiles[items] = (ends - sizes[items] / 2) / ends[-1]
    return quantiles
