"""What every kind of source is read into: its label columns at once, and its images on demand."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fclbench.errors import InputError, unknown

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]
Vectors = NDArray[np.float32]
# An image file or its contents, pixels, or a feature vector.
RawImage = Path | bytes | Pixels | Vectors

MOST_ROWS = 2_000_000
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\u2060\ufeff"))


def tidy(text: str) -> str:
    """Text as a person reads it: without stray spaces, and with one spelling of each accent."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(text: str) -> str:
    """What is the same in all the ways of typing a name."""
    return tidy(text).casefold()


def require_few_enough(rows: int, name: str) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{name} has more than {MOST_ROWS:,} rows. Use a part of it.")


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
        kind = values.dtype.kind
        if values.ndim == 1 and kind in "UO" and all(isinstance(each, str) for each in values):
            return cls.of_text(values.tolist())
        if values.ndim != 1 or kind not in "biu":
            raise InputError(
                f"Column {title!r} holds neither integers nor text in every row: "
                "fill it in, or choose another."
            )
        distinct, codes = np.unique(values, return_inverse=True)
        return cls(codes, [str(value) for value in distinct], [int(n) for n in distinct])

    @classmethod
    def of_text(cls, values: Sequence[str]) -> Self:
        """Integers sort as such, so that a text file gives what a typed column would."""
        distinct = set(values)
        are_integers = all(map(_PLAIN_INTEGER.fullmatch, distinct))
        names = sorted(distinct, key=int if are_integers else str)
        code_of = {name: code for code, name in enumerate(names)}
        codes = np.fromiter(map(code_of.__getitem__, values), np.int64, len(values))
        return cls(codes, names, list(map(int, names) if are_integers else range(len(names))))

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def code(self, value: int | str, key: str) -> int:
        """The code of a name or number that the scenario file lists under `key`."""
        if str(value) in self.names:
            return self.names.index(str(value))
        if value in self.numbers:
            return self.numbers.index(int(value))
        alike = [code for code, name in enumerate(self.names) if fold(name) == fold(str(value))]
        if isinstance(value, str) and len(alike) == 1:
            return alike[0]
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

    def read(self) -> Iterator[RawImage]:
        """Yield each row's image."""


class Table(Protocol):
    @property
    def columns(self) -> dict[str, Column]:
        """The columns that the source names, but for the images."""

    @property
    def splits(self) -> Column | None:
        """The split that each row's file lies in, where the layout tells."""

    @property
    def inputs(self) -> int | None:
        """The length of its feature vectors, or None for images."""

    @property
    def is_remote(self) -> bool:
        """Whether reading a chunk is a download."""

    def place(self, row: int) -> str:
        """Where a person would find the row."""

    def chunks(self, rows: Indices) -> Sequence[Chunk]:
        """Chunks that hold these ascending rows, and no others, in the same order."""
