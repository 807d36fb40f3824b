"""Groups of rows that no split may part."""

import numpy as np
from numpy.typing import NDArray

from fclbench.data.table import Indices


def join_groups(contents: Indices, given: Indices, digests: NDArray[np.bytes_]) -> Indices:
    """Number the groups that identical images and a group column form together.

    Rows come sorted by `digests`. A group's number depends on its images, not on its name.
    """
    from scipy.sparse import coo_array  # Slow to import, and few sources have a group column.
    from scipy.sparse.csgraph import connected_components

    offset = contents.max() + 1
    nodes = offset + given.max() + 1
    links = coo_array((np.ones(len(given), bool), (contents, offset + given)), (nodes, nodes))
    _, component_of = connected_components(links, directed=False)
    _, first, groups = np.unique(component_of[contents], return_index=True, return_inverse=True)
    # The least of many digests is small, so by their start large groups would be held out first.
    endings = digests[first].view(">u8").reshape(len(first), -1)[:, -1]
    return np.argsort(np.argsort(endings))[groups]
