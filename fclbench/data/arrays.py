"""A source whose columns are arrays, returned by a Python function."""

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fclbench.data.checksum import checksum
from fclbench.data.table import Column, Indices, Pixels
from fclbench.errors import InputError, unknown
from fclbench.spec.source import Source

CHUNK_ROWS = 2_048


@dataclass(frozen=True)
class ArrayChunk:
    rows: Indices
    images: Pixels

    @property
    def key(self) -> str:
        return str(self.rows[0])

    @property
    def size(self) -> int:
        return len(self.rows) * self.images[0].nbytes

    def read(self) -> Iterator[tuple[str, Pixels]]:
        for row in self.rows:
            yield f"row {row}", self.images[row - self.rows[0]]


class ArrayTable:
    is_test = None
    is_remote = False

    def __init__(self, arrays: Mapping[str, ArrayLike], source: Source) -> None:
        for title in (source.image, *source.label_columns):
            if title not in arrays:
                raise unknown("column", title, arrays)
        self._images = images = np.asarray(arrays[source.image])
        if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in [(), (3,), (4,)]:
            raise InputError(
                f"Column {source.image!r} is {images.dtype} of shape {images.shape}. "
                "Images must be uint8 of shape (N, H, W), (N, H, W, 3) or (N, H, W, 4)."
            )
        self.columns = {
            title: Column.of(title, np.asarray(arrays[title])) for title in source.label_columns
        }
        for title, column in self.columns.items():
            if len(column.codes) != len(images):
                raise InputError(
                    f"Column {title!r} has {len(column.codes):,} rows for {len(images):,} images."
                )

    def chunks(self, rows: Indices) -> list[ArrayChunk]:
        parts = np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS))
        return [ArrayChunk(part, self._images[part[0] : part[-1] + 1]) for part in parts]


@dataclass(frozen=True)
class FunctionOrigin:
    name: str
    """`module:function`"""

    def stamp(self) -> str:
        # Finding the module, unlike importing it, takes no time.
        try:
            module = find_spec(self.name.partition(":")[0])
        except ModuleNotFoundError:
            module = None
        if module is None or module.origin is None or not module.has_location:
            raise InputError(f"data.function = {self.name!r}: there is no such module.")
        return checksum(Path(module.origin))

    def open(self, source: Source) -> ArrayTable:
        try:
            function = pkgutil.resolve_name(self.name)
        except (ImportError, AttributeError) as error:
            raise InputError(f"data.function = {self.name!r}: {error}.") from None
        arrays = function()
        if not isinstance(arrays, Mapping):
            raise InputError(f"data.function = {self.name!r} must return a dict of columns.")
        return ArrayTable(arrays, source)
