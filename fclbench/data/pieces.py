"""Decoded chunks on disk, which outlive an interruption so that none is read twice."""

import os
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np

from fclbench.data.checksum import checksum
from fclbench.data.collection import row_type
from fclbench.data.images import UnreadableError, decode
from fclbench.data.table import Chunk, RawImage
from fclbench.files import atomically

DIGEST_BYTES = 32


@dataclass(frozen=True)
class Piece:
    """A chunk's file: each image's digest and pixels in turn, with a checksum beside it."""

    chunk: Chunk
    image_size: int
    inputs: int | None
    folder: Path

    @cached_property
    def _path(self) -> Path:
        return self.folder / sha256(self.chunk.key.encode()).hexdigest()[:32]

    def is_finished(self) -> bool:
        try:
            return self._path.with_suffix(".sum").read_bytes() == checksum(self._path).encode()
        except OSError:
            return False

    def write(self) -> dict[int, str]:
        """Return why rows could not be read. With any such, the piece stays unfinished."""
        faults = {}
        with atomically(self._path) as draft, draft.open("wb") as file:
            for row, raw in zip(self.chunk.rows.tolist(), self.chunk.read(), strict=True):
                try:
                    file.writelines(self._record(raw))
                except UnreadableError as error:
                    faults[row] = str(error)
        if not faults:
            self._path.with_suffix(".sum").write_text(checksum(self._path))
        return faults

    def digests(self) -> list[bytes]:
        with self._path.open("rb", buffering=0) as file:
            starts = range(0, len(self.chunk.rows) * self._stride, self._stride)
            return [os.pread(file.fileno(), DIGEST_BYTES, start) for start in starts]

    def pixels(self, number: int) -> bytes:
        # Opened anew, since a collection can have more pieces than a process may have files open.
        with self._path.open("rb", buffering=0) as file:
            start = number * self._stride + DIGEST_BYTES
            return os.pread(file.fileno(), self._stride - DIGEST_BYTES, start)

    @cached_property
    def _stride(self) -> int:
        return DIGEST_BYTES + row_type(self.image_size, self.inputs).itemsize

    def _record(self, raw: RawImage) -> tuple[bytes, bytes]:
        if self.inputs is None:
            return decode(raw, self.image_size)
        vector = np.asarray(raw, "<f4").tobytes()
        return sha256(vector).digest(), vector
