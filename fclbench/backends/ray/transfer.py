"""Copying files between machines in batches, so that few bytes are in memory at once."""

import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_BYTES_PER_BATCH, _PIECES_PER_BATCH = 2**22, 1_000
_BATCHES_UNDER_WAY = threading.Semaphore(16)  # However many nodes there are.

Manifest = dict[str, int]
"""Each file's size, by its path within a folder."""


class Piece(NamedTuple):
    name: str
    start: int
    size: int


def manifest(folder: Path, pattern: str = "**/*") -> Manifest:
    """Without hidden files, which are locks and drafts."""
    files = (path for path in folder.glob(pattern) if path.name[0] != "." and path.is_file())
    return {str(file.relative_to(folder)): file.stat().st_size for file in files}


def read(folder: Path, pieces: Sequence[Piece]) -> list[bytes]:
    contents = []
    for piece in pieces:
        with (folder / piece.name).open("rb") as file:
            file.seek(piece.start)
            contents.append(file.read(piece.size))
    return contents


def write(folder: Path, pieces: Sequence[Piece], contents: Sequence[bytes]) -> None:
    for piece, content in zip(pieces, contents, strict=True):
        path = folder / piece.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if piece.start else "wb") as file:
            file.write(content)


def copy(
    files: Manifest,
    source: Callable[[list[Piece]], list[bytes]],
    target: Callable[[list[Piece], list[bytes]], None],
) -> None:
    for pieces in _batches(files):
        with _BATCHES_UNDER_WAY:
            target(pieces, source(pieces))


def _batches(files: Manifest) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    filled = 0
    for name, size in files.items():
        for start in range(0, max(size, 1), _BYTES_PER_BATCH):
            piece = Piece(name, start, min(size - start, _BYTES_PER_BATCH))
            if filled + piece.size > _BYTES_PER_BATCH or len(batch) == _PIECES_PER_BATCH:
                yield batch
                batch, filled = [], 0
            batch.append(piece)
            filled += piece.size
    if batch:
        yield batch
