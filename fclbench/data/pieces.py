"""Decoded chunks on disk, which outlive an interruption so that none is read twice."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from fclbench.data.checksum import checksum
from fclbench.data.images import decode
from fclbench.data.table import Chunk
from fclbench.errors import InputError
from fclbench.files import atomically

DIGEST_BYTES = 32


@dataclass(frozen=True)
class Piece:
    """A chunk's file: each image's digest and pixels in turn, with a checksum beside it."""

    chunk: Chunk
    image_size: int
    folder: Path

    @property
    def _path(self) -> Path:
        return self.folder / sha256(self.chunk.key.encode()).hexdigest()[:32]

    def is_finished(self) -> bool:
        try:
            return self._path.with_suffix(".sum").read_bytes() == checksum(self._path).encode()
        except OSError:
            return False

    def write(self) -> None:
        with atomically(self._path) as draft, draft.open("wb") as file:
            for place, raw in self.chunk.read():
                try:
                    record = decode(raw, self.image_size)
                except Exception as error:  # Pillow's decoders raise errors of many kinds.
                    raise InputError(
                        f"Cannot read the image in {place} ({type(error).__name__}). "
                        "Replace or remove it."
                    ) from None
                file.writelines(record)
        self._path.with_suffix(".sum").write_text(checksum(self._path))

    def read(self) -> Iterator[tuple[bytes, bytes]]:
        """Yield each image's digest and pixels."""
        with self._path.open("rb") as file:
            while digest := file.read(DIGEST_BYTES):
                yield digest, file.read(3 * self.image_size**2)
