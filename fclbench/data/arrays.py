"""A table in memory: a mapping of arrays, tensors or lists, or a `datasets.Dataset`."""

from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from fclbench.data.listing import stamp_files
from fclbench.data.objects import as_array, as_image, as_vectors
from fclbench.data.table import Column, Indices, RawImage, require_few_enough
from fclbench.data.wording import some
from fclbench.errors import InputError, unknown
from fclbench.spec.source import Source

CHUNK_ROWS = 2_048
CHUNK_BYTES = 2**23


@dataclass(frozen=True)
class ArrayChunk:
    rows: Indices
    size: int
    image_of: Callable[[int], RawImage]

    @property
    def key(self) -> str:
        return f"{self.rows[0]} {self.rows[-1]}"

    def read(self) -> Iterator[RawImage]:
        return map(self.image_of, self.rows.tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process is sent these images, and not the whole table.
        images = dict(zip(self.rows.tolist(), self.read(), strict=True))
        return ArrayChunk, (self.rows, self.size, images.__getitem__)


class ArrayTable:
    splits = None
    is_remote = False

    def __init__(self, data: Any, source: Source) -> None:
        is_dataset = not hasattr(data, "keys")
        titles = list(data.column_names if is_dataset else data.keys())
        for title in (source.image, *source.label_columns):
            if title not in titles:
                raise unknown("column", title, map(str, titles))
        read = _dataset_column if is_dataset else _mapping_column
        self._title, self._images = source.image, read(data, source.image)
        require_few_enough(len(self._images), "The data")
        self.columns = {}
        for title in source.label_columns:
            values = _categories(read(data, title), title, title == source.group)
            if len(values) != len(self._images):
                raise InputError(
                    f"Column {title!r} has {len(values):,} rows for {len(self._images):,} images."
                )
            names = getattr(data.features[title], "names", None) if is_dataset else None
            self.columns[title] = Column.of(title, values, names)
        self._vectors = as_vectors(self._images, source.image)
        self.inputs = None if self._vectors is None else self._vectors.shape[1]

    def place(self, row: int) -> str:
        image = self._image(row)
        return f"row {row} ({image})" if isinstance(image, Path) else f"row {row}"

    def chunks(self, rows: Indices) -> list[ArrayChunk]:
        each = max(1, _size(self._image(int(rows[0]))))
        step = max(1, min(CHUNK_ROWS, CHUNK_BYTES // each))
        parts = np.split(rows, range(step, len(rows), step))
        return [ArrayChunk(part, each * len(part), self._image) for part in parts]

    def checksum(self) -> str:
        total = xxh3_128()
        for column in self.columns.values():
            total.update(ascii(column.names).encode() + column.codes.tobytes())
        for image in map(self._image, range(len(self._images))):
            if isinstance(image, Path):
                total.update(stamp_files(Path(), [str(image)]).encode())
            else:
                total.update(repr(getattr(image, "shape", len(image))).encode())
                total.update(image if isinstance(image, bytes) else image.tobytes())
        return total.hexdigest()

    def _image(self, row: int) -> RawImage:
        if self._vectors is not None:
            return np.asarray(self._vectors[row])
        return as_image(self._images[row], f"Row {row} of column {self._title!r}")


def _categories(column: Any, title: str, may_be_empty: bool) -> NDArray[Any]:
    values = as_array(column)
    if values.ndim != 1 or values.dtype.kind in "biu":
        return values
    import pandas as pd  # Slow to import, and integers do without it.

    # From the column itself, since beside text numpy spells a NaN out.
    is_missing = pd.isna(np.fromiter(column, object))
    if may_be_empty:
        return np.where(is_missing, "", values.astype(str))
    if len(empty := np.flatnonzero(is_missing | (values == ""))):
        rows = some([f"row {row}" for row in empty.tolist()])
        raise InputError(f"Column {title!r} has no value in {rows}. Fill it in, or remove the row.")
    return values


def _mapping_column(data: Any, title: str) -> Any:
    values = data[title]
    if getattr(values, "ndim", 0):
        return as_array(values)
    is_single = isinstance(values, str | bytes) or hasattr(values, "ndim")
    if is_single or not isinstance(values, Sized):
        raise InputError(f"Column {title!r} must be an array, a tensor or a list of rows.")
    return list(data[title])


def _dataset_column(dataset: Any, title: str) -> Any:
    from datasets import Image

    column = dataset.select_columns([title])
    if isinstance(dataset.features[title], Image):
        # The files' own bytes, which stay on disk until a row is asked for.
        return column.with_format(None).cast_column(title, Image(decode=False))[title]
    return column.with_format("numpy")[:][title]


def _size(image: RawImage) -> int:
    if isinstance(image, Path):
        return image.stat().st_size if image.is_file() else 0
    return len(image) if isinstance(image, bytes) else image.nbytes
