"""A table whose columns are arrays in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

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
        return len(self.rows) * self.images.nbytes // len(self.images)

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
