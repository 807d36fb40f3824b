"""What a process needs to take part in a run."""

import copyreg
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fclbench.federation.state import Field
from fclbench.federation.strategy import Strategy
from fclbench.spec.run import RunSpec


@dataclass(frozen=True)
class Job:
    spec: RunSpec
    strategy: type[Strategy]
    data: Path
    """The decoded collection."""
    folder: Path
    """Where the record goes."""
    device: str

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"


def _with_first_value(field: Field) -> tuple[Any, ...]:
    """A class from a script or a file travels without the module that its annotations name."""
    return Field, (field.home, field.initial()), {"owner": field.owner, "name": field.name}


copyreg.pickle(Field, _with_first_value)
