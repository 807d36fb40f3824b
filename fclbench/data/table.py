"""What every kind of source is read into: its label columns at once, and its images on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fclbench.errors import InputError, unknown

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]
# The contents of an image file, or pixels.
RawImage = bytes | Pixels


@dataclass(frozen=True)
class Column:
    """A column of categories: row i holds `names[codes[i]]`."""

    codes: Indices
    names: list[str]
    numbers: list[int]
    """The integer by which a scenario file may refer to each name."""

    @classmethod
    def of(cls, title: str, values: NDArray[Any], names: list[str] | None = None) -> Self:
        """Number the distinct values in sorted order, unless they are indices into `names`."""
        if names is not None:
            if strays := np.count_nonzero((values < 0) | (values >= len(names))):
                raise InputError(f"Column {title!r} has no class in {strays:,} rows: label them.")
            return cls(values.astype(np.int64), names, list(range(len(names))))
        if values.ndim != 1 or values.dtype.kind not in "biuU":
            raise InputError(f"Column {title!r} holds neither integers nor text: choose another.")
        distinct, codes = np.unique(values, return_inverse=True)
        numbers = range(len(distinct)) if values.dtype.kind == "U" else distinct
        return cls(codes, [str(value) for value in distinct], [int(n) for n in numbers])

    def code(self, value: int | str, key: str) -> int:
        """The code of a name or number that the scenario file lists under `key`."""
        if value in self.names:
            return self.names.index(str(value))
        if value in self.numbers:
            return self.numbers.index(int(value))
        choices = self.names if isinstance(value, str) else map(str, self.numbers)
        raise unknown(f"{key} value", str(value), choices)


class Chunk(Protocol):
    """Images that are read together. A chunk can be sent to another process."""

    @property
    def rows(self) -> Indices:
        """Their rows in the table."""

    @property
    def key(self) -> str:
        """A text that tells these images from any others of the source."""

    @property
    def size(self) -> int:
        """The bytes that reading them takes."""

    def read(self) -> Iterator[tuple[str, RawImage]]:
        """Yield, for each row, where a person would find the image, and the image."""


class Table(Protocol):
    @property
    def columns(self) -> dict[str, Column]:
        """The columns that the source names, but for the images."""

    @property
    def is_test(self) -> Mask | None:
        """The source's own split, if it has one."""

    @property
    def is_remote(self) -> bool:
        """Whether reading a chunk is a download."""

    def chunks(self, rows: Indices) -> Sequence[Chunk]:
        """Chunks that hold these ascending rows, and no others, in the same order."""
