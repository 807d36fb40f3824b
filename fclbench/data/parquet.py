"""A table of parquet files as the `datasets` library writes them, on the hub or on disk."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import pyarrow as pa

from fclbench.data.repository import File, files_of_split
from fclbench.data.sampling import members
from fclbench.data.shard import Shard
from fclbench.data.table import Column, Indices
from fclbench.errors import InputError, unknown
from fclbench.spec.source import Source

# Small row groups are read together up to this size, which an interruption may lose per worker.
CHUNK_BYTES = 2**23
FILES_AT_ONCE = 4


@dataclass(frozen=True)
class ParquetChunk:
    rows: Indices
    size: int
    shard: Shard
    column: str
    groups: list[int]
    rows_in_file: Indices

    @property
    def key(self) -> str:
        return f"{self.shard.file.location} {sha256(self.rows_in_file.data).hexdigest()}"

    def read(self) -> Iterator[bytes]:
        images = self.shard.read(self.groups, [self.column])[self.column]
        starts = _group_starts(self.shard)
        present = np.concatenate([np.arange(starts[g], starts[g + 1]) for g in self.groups])
        positions = np.searchsorted(present, self.rows_in_file)
        for position in positions.tolist():
            yield images[position].as_py() or b""


class ParquetTable:
    inputs = None

    def __init__(self, files: Sequence[File], source: Source, is_remote: bool) -> None:
        train = files_of_split(files, "train", source)
        test = []
        if source.test_split and not source.split:
            test = files_of_split(files, source.test_split, source)
        with ThreadPoolExecutor(FILES_AT_ONCE) as threads:
            self._shards = list(threads.map(Shard.open, train + test))
            self._image_columns = [_image_column(shard, source.image) for shard in self._shards]
            names = {title: _class_names(self._shards, title) for title in source.label_columns}
            tables = list(threads.map(lambda shard: _read(shard, list(names)), self._shards))
        self.columns = {title: _column(tables, title, names[title]) for title in names}
        self._starts = np.cumsum([0, *map(len, tables)])
        self.splits = None
        if test:
            is_test = np.arange(self._starts[-1]) >= self._starts[len(train)]
            self.splits = Column(
                is_test.astype(np.int64), ["train", str(source.test_split)], [0, 1]
            )
        self.is_remote = is_remote

    def place(self, row: int) -> str:
        index = np.searchsorted(self._starts, row, side="right") - 1
        return f"row {row - self._starts[index]} of {self._shards[index].file.location}"

    def chunks(self, rows: Indices) -> list[ParquetChunk]:
        shard_of = np.searchsorted(self._starts, rows, side="right") - 1
        return [
            chunk
            for index, own in members(shard_of).items()
            for chunk in self._chunks_of_shard(index, rows[own])
        ]

    def _chunks_of_shard(self, index: int, rows: Indices) -> Iterator[ParquetChunk]:
        shard, column = self._shards[index], self._image_columns[index]
        in_file = rows - self._starts[index]
        group_of = np.searchsorted(_group_starts(shard), in_file, side="right") - 1
        needed = np.unique(group_of)
        ends = np.cumsum([len(shard.spans([group], [column])[0]) for group in needed])
        for together in members(ends // CHUNK_BYTES).values():
            groups = needed[together].tolist()
            own = np.isin(group_of, groups)
            size = sum(map(len, shard.spans(groups, [column])))
            yield ParquetChunk(rows[own], size, shard, column, groups, in_file[own])


def _group_starts(shard: Shard) -> Indices:
    groups = map(shard.metadata.row_group, range(shard.metadata.num_row_groups))
    return np.cumsum([0, *(group.num_rows for group in groups)])


def _field(shard: Shard, title: str) -> pa.Field:
    schema = shard.metadata.schema.to_arrow_schema()
    if title not in schema.names:
        raise InputError(f"{shard.file.location}: {unknown('column', title, schema.names)}")
    return schema.field(title)


def _image_column(shard: Shard, title: str) -> str:
    """The column with the image files' contents: `title` itself, or its field `bytes`."""
    for field in _field(shard, title).flatten():
        is_binary = pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type)
        if is_binary and field.name in (title, f"{title}.bytes"):
            return str(field.name)
    raise InputError(f"Column {title!r} of {shard.file.location} holds no images: set data.image.")


def _class_names(shards: Sequence[Shard], title: str) -> list[str] | None:
    """The names that the files give to a column's integers, if any."""
    from datasets import ClassLabel, Features  # Slow to import, and workers do without it.

    kinds = []
    for shard in shards:
        field = _field(shard, title)
        if pa.types.is_nested(field.type):
            raise InputError(f"Column {title!r} holds neither integers nor text: choose another.")
        try:
            feature = Features.from_arrow_schema(shard.metadata.schema.to_arrow_schema())[title]
        except ValueError as error:
            raise InputError(
                f"Cannot read the features of {shard.file.location}: {error}"
            ) from None
        kinds.append((field.type, feature.names if isinstance(feature, ClassLabel) else None))
        if kinds[-1] != kinds[0]:
            raise InputError(
                f"Column {title!r} has other classes or another type in {shard.file.location} "
                f"than in {shards[0].file.location}. Use the files of one version only."
            )
    return kinds[0][1]


def _read(shard: Shard, titles: list[str]) -> pa.Table:
    filled = np.flatnonzero(np.diff(_group_starts(shard)))
    table = shard.read(filled.tolist(), titles)
    for title in titles:
        if table[title].null_count:
            row = table[title].to_pylist().index(None)
            raise InputError(f"Row {row} of {shard.file.location} has no {title!r}: fill it in.")
    return table


def _column(tables: Sequence[pa.Table], title: str, names: list[str] | None) -> Column:
    values = [value for table in tables for value in table[title].to_pylist()]
    return Column.of(title, np.array(values or np.empty(0, int)), names)
