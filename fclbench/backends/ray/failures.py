"""Why a node stops working for a grid."""

from fclbench.backends.children import ChildDiedError


class NodeLostError(ChildDiedError):
    """The node, or our process on it, is gone. Its runs may well succeed elsewhere."""


class NodeUnfitError(Exception):
    """The node cannot do this grid's runs, and would not if asked again."""


class NodeReleasedError(Exception):
    """Nothing went wrong: the node is not needed, or another job took it first."""
