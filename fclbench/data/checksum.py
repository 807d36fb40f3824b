"""A checksum that is fast enough to test the whole cache at every start."""

import hashlib
from pathlib import Path

from xxhash import xxh3_64


def checksum(*paths: Path) -> str:
    """The checksum of the files' contents, one after the other."""
    total = xxh3_64()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: total)
    return total.hexdigest()
