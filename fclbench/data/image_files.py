"""A table with one image file for each row, on disk or on the hub."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from fclbench.data.listing import stat_or_none
from fclbench.data.repository import File, LocalFile
from fclbench.data.sampling import members
from fclbench.data.table import Column, Indices, fold
from fclbench.errors import InputError
from fclbench.text import printable

# Small enough that a modest collection keeps every core busy.
CHUNK_BYTES = 2**22
# Opening a file and its decoder costs as much as decoding this many bytes.
BYTES_PER_FILE = 2**12
DOWNLOADS_AT_ONCE = 8


@dataclass(frozen=True)
class FileChunk:
    rows: Indices
    size: int
    files: list[File]

    @property
    def key(self) -> str:
        return sha256(ascii([self.rows[0], *(f.location for f in self.files)]).encode()).hexdigest()

    def read(self) -> Iterator[Path | bytes]:
        if isinstance(self.files[0], LocalFile):
            yield from (Path(file.location) for file in self.files)
        else:
            with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as threads:
                yield from threads.map(_download, self.files)


@dataclass(frozen=True)
class FileTable:
    files: Sequence[File]
    columns: dict[str, Column]
    place: Callable[[int], str]
    splits: Column | None = None
    is_remote: bool = False
    inputs = None

    def chunks(self, rows: Indices) -> list[FileChunk]:
        files = [self.files[row] for row in rows.tolist()]
        sizes = np.array([file.size for file in files])
        work = sizes + BYTES_PER_FILE
        return [
            FileChunk(
                rows[own],
                int((sizes if self.is_remote else work)[own].sum()),
                [files[i] for i in own],
            )
            for own in members(work.cumsum() // CHUNK_BYTES).values()
        ]


def local_files(folder: Path, paths: Sequence[str]) -> list[LocalFile]:
    """A missing file has no size here, and is reported with those that cannot be decoded."""
    start = str(folder)
    stats = (stat_or_none(start, path) for path in paths)
    return [
        LocalFile(path, os.path.join(start, path), stat.st_size if stat else 0)  # noqa: PTH118
        for path, stat in zip(paths, stats, strict=True)
    ]


def require_one_spelling(column: Column, kind: str, place: Callable[[int], str]) -> None:
    """Names that differ only in case may be one or two, and only their author knows which."""
    first: dict[str, int] = {}
    for code, name in enumerate(column.names):
        if (other := first.setdefault(fold(name), code)) != code:
            one, two = (
                f"{column.names[each]!r} in {printable(place(column.first_row(each)))}"
                for each in (other, code)
            )
            raise InputError(
                f"Two values of {kind} differ only in letter case: {one}, and {two}. "
                "Spell them alike, or give them different names."
            )


def _download(file: File) -> bytes:
    return b"".join(file.read([range(file.size)])) if file.size else b""
