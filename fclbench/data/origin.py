"""Where a source's data lies. Each kind of source is one `Origin`."""

from pathlib import Path
from typing import Protocol

from fclbench.data.arrays import FunctionOrigin
from fclbench.data.table import Table
from fclbench.spec.source import Source


class Origin(Protocol):
    @property
    def name(self) -> str:
        """What messages and records call the data."""

    def stamp(self) -> str:
        """A text that changes when the data does. It is quick, and opens no connection."""

    def open(self, source: Source) -> Table:
        """Read the label columns."""


def locate(source: Source, data_dir: Path | None) -> Origin:
    assert source.function is not None
    return FunctionOrigin(source.function)
