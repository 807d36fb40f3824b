"""Where a source's data lies. Each kind of source is one `Origin`.

A warm start asks only for an origin's stamp, so each imports its reader when it is opened.
"""

import os
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from fclbench.data.arrays import ArrayTable
from fclbench.data.checksum import checksum
from fclbench.data.repository import LocalFile, download_command
from fclbench.data.table import Table
from fclbench.errors import InputError
from fclbench.spec.source import Source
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
        from fclbench.data.parquet import ParquetTable

        files = list_files(self.name, source.revision)
        say(f"Reading the labels of {self.name} from the hub.")
        return ParquetTable(files, source, is_remote=True)


@dataclass(frozen=True)
class DataDirOrigin:
    name: str
    data_dir: Path

    def stamp(self) -> str:
        stats = self._stats()
        # A copy that keeps the size and the modification time still moves the change time.
        return repr([(str(p), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for p, s in stats.items()])

    def open(self, source: Source) -> Table:
        from fclbench.data.parquet import ParquetTable

        folder = self.data_dir / self.name
        files = [
            LocalFile(path.relative_to(folder).as_posix(), str(path), stat.st_size)
            for path, stat in self._stats().items()
        ]
        return ParquetTable(files, source, is_remote=False)

    def _stats(self) -> dict[Path, os.stat_result]:
        folder = self.data_dir / self.name
        try:
            stats = {path: path.stat() for path in sorted(folder.rglob("[!.]*.parquet"))}
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
        if not stats:
            raise InputError(
                f"{self.name} is not in the data folder: there are no parquet files in {folder}. "
                "Leave out --data-dir and FCLBENCH_DATA to download what is needed, or run "
                f"`{download_command(self.name, self.data_dir)}`."
            )
        return stats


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
            arrays = pkgutil.resolve_name(self.name)()
        except (ImportError, AttributeError, OSError) as error:
            raise InputError(f"data.function = {self.name!r}: {error}.") from None
        if not isinstance(arrays, Mapping):
            raise InputError(f"data.function = {self.name!r} must return a dict of columns.")
        return ArrayTable(arrays, source)
