"""Where a source's data lies. Each kind of source is one `Origin`.

A warm start asks only for an origin's stamp, so each imports its reader when it is opened.
"""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from fclbench.data.arrays import ArrayTable
from fclbench.data.checksum import checksum
from fclbench.data.folder import FolderOrigin, repository_folders
from fclbench.data.image_files import local_files
from fclbench.data.listing import is_image, stamp_files, walk
from fclbench.data.manifest import ManifestOrigin
from fclbench.data.repository import File, download_command
from fclbench.data.table import Table
from fclbench.errors import InputError
from fclbench.spec.source import InMemory, MemorySource, Source
from fclbench.terminal import say


class Origin(Protocol):
    @property
    def name(self) -> str:
        """What messages and records call the data."""

    def stamp(self) -> str:
        """A text that changes when the data does. It is quick, and opens no connection."""

    def open(self, source: Source) -> Table:
        """Read the label columns."""


def locate(source: Source, data_dir: Path | None) -> Origin:
    if isinstance(source, MemorySource):
        return MemoryOrigin(source.memory, source)
    if source.manifest is not None:
        return ManifestOrigin(source.manifest, source)
    if source.folder is not None:
        return FolderOrigin(source.folder)
    if source.function is not None:
        return FunctionOrigin(source.function)
    assert source.hub is not None
    if data_dir is None:
        return HubOrigin(source.hub)
    return DataDirOrigin(source.hub, data_dir.expanduser().resolve())


@dataclass(frozen=True)
class HubOrigin:
    name: str

    def stamp(self) -> str:
        # What was downloaded once stays in use, whatever the hub has since.
        return "hub"

    def open(self, source: Source) -> Table:
        from fclbench.data.hub import list_files

        files = list_files(self.name, source.revision)
        say(f"Reading the labels of {self.name} from the hub.")
        return _repository_table(files, source, is_remote=True)


@dataclass(frozen=True)
class DataDirOrigin:
    name: str
    data_dir: Path

    def stamp(self) -> str:
        return stamp_files(self.data_dir / self.name, self._paths())

    def open(self, source: Source) -> Table:
        files = local_files(self.data_dir / self.name, self._paths())
        return _repository_table(files, source, is_remote=False)

    def _paths(self) -> list[str]:
        folder = self.data_dir / self.name
        paths = walk(folder) if folder.is_dir() else []
        if not any(path.endswith(".parquet") or is_image(path) for path in paths):
            raise InputError(
                f"{self.name} is not in the data folder: {folder} has no parquet files or images. "
                "Leave out --data-dir and FCLBENCH_DATA to download what is needed, or run "
                f"`{download_command(self.name, self.data_dir)}`."
            )
        return paths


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

    def open(self, source: Source) -> Table:
        try:
            data = pkgutil.resolve_name(self.name)()
        except (ImportError, AttributeError, OSError) as error:
            raise InputError(f"data.function = {self.name!r}: {error}.") from None
        if not (hasattr(data, "keys") or hasattr(data, "column_names")):
            raise InputError(f"data.function = {self.name!r} must return a dict of columns.")
        return ArrayTable(data, source)


@dataclass(frozen=True)
class MemoryOrigin:
    memory: InMemory
    source: Source

    @property
    def name(self) -> str:
        return self.memory.name

    def stamp(self) -> str:
        # An array may have been changed in place, so nothing less than its contents will do.
        return ArrayTable(self.memory.data, self.source).checksum()

    def open(self, source: Source) -> Table:
        return ArrayTable(self.memory.data, source)


def _repository_table(files: Sequence[File], source: Source, is_remote: bool) -> Table:
    """A data set's parquet files or, without any, its folders of images."""
    shards = [f for f in files if f.path.endswith(".parquet") and "metadata." not in f.path]
    if not shards:
        return repository_folders(files, source, is_remote)
    from fclbench.data.parquet import ParquetTable

    return ParquetTable(shards, source, is_remote)
