"""Users' names in messages."""

from collections.abc import Sequence

from fclbench.text import printable

_MOST_NAMED = 5


def some(names: Sequence[str]) -> str:
    """The first few of the names, and how many more there are."""
    rest = len(names) - _MOST_NAMED
    return printable(", ".join(names[:_MOST_NAMED])) + (f" and {rest:,} more" if rest > 0 else "")
