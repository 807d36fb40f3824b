"""Earlier versions of a user's collection: what was decoded is taken over, and then they go."""

import fcntl
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from fclbench.data.collection import FILES, FORMAT, Collection, is_intact
from fclbench.data.listing import file_states
from fclbench.data.repository import File

_OWNER = "owner"
_in_use: dict[bytes, int] = {}


class DecodedFiles:
    """Those of the files that the newest other version holds, if they have not changed since."""

    def __init__(self, files: Sequence[File], folder: Path) -> None:
        states = file_states(Path(), [file.location for file in files])
        # With the path, since some network drives give many files one state.
        self._stamps = [
            xxh3_128_digest(ascii((FORMAT, file.path, state)).encode())
            for file, state in zip(files, states, strict=True)
        ]
        self.rows = np.full(len(files), -1)
        """Each file's row in that version, or -1."""
        with suppress(OSError):  # Another command may be removing it.
            others = [each / FILES for each in _others(folder) if (each / FILES).exists()]
            newest = max(others, key=lambda each: each.stat().st_mtime_ns, default=None)
            if newest and is_intact(newest.parent):
                self._files, self._pixels = np.load(newest), Collection.open(newest.parent).pixels
                row_of = {stamp: row for row, stamp in enumerate(self._files["stamp"].tolist())}
                self.rows[:] = [row_of.get(stamp, -1) for stamp in self._stamps]

    def digest(self, row: int) -> bytes:
        return bytes(self._files["digest"][row].tobytes())

    def pixels(self, row: int) -> bytes:
        return bytes(self._pixels[row].tobytes())

    def index(self, digests: NDArray[np.bytes_]) -> NDArray[np.void]:
        """What the next version needs to know of each file."""
        index = np.empty(len(digests), [("stamp", "V16"), ("digest", "V32")])
        index["stamp"], index["digest"] = self._stamps, digests.view("V32")
        return index


def claim(folder: Path, owner: bytes) -> None:
    """Keep the folder from removal until this process ends, or claims the owner's next version."""
    # A cache that is read-only, or whose disk has no locks, just keeps its old versions.
    with suppress(OSError):
        if owner in _in_use:
            os.close(_in_use.pop(owner))
        _in_use[owner] = os.open(folder, os.O_RDONLY)
        fcntl.flock(_in_use[owner], fcntl.LOCK_SH)
        (folder / _OWNER).write_bytes(owner)


def remove_others(folder: Path, owner: bytes) -> None:
    """Remove the owner's other versions, but for those that a command is using."""
    for other in _others(folder):
        with suppress(OSError):
            if (other / _OWNER).read_bytes() == owner:
                _remove_unless_used(other)


def _others(folder: Path) -> list[Path]:
    """The collections of the same name and image size."""
    title, _, digest = folder.name.rpartition("-")
    return [each for each in folder.parent.glob(f"{title}-{'?' * len(digest)}") if each != folder]


def _remove_unless_used(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder)
    finally:
        os.close(descriptor)
