"""What a process needs to take part in a run."""

from dataclasses import dataclass
from pathlib import Path

from fclbench.engine.trial import Pause
from fclbench.federation.strategy import Strategy
from fclbench.results.record import Backend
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
    keeps_model: bool = False
    pause: Pause | None = None
    backend: Backend = "local"

    @property
    def last_round(self) -> int:
        spec = self.spec
        return self.pause.tasks * spec.settings.rounds if self.pause else spec.total_rounds

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"
