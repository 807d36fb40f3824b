"""Names that are safe for files and addresses."""

import re
from collections.abc import Iterable
from itertools import count

_LONGEST = 100


def slugs(titles: Iterable[str]) -> list[str]:
    """A different name for each title, in lower case since some file systems ignore case."""
    taken: dict[str, None] = {}
    for title in titles:
        stem = "-".join(re.findall(r"[a-z0-9_]+(?:\.[a-z0-9_]+)*", title.lower()))[:_LONGEST]
        stem = stem or "unnamed"
        candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        taken[next(name for name in candidates if name not in taken)] = None
    return list(taken)
