"""What a process needs to take part in a run."""

from dataclasses import dataclass
from pathlib import Path

from fclbench.data.collection import Collection
from fclbench.data.division import divide
from fclbench.engine.census import Census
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
    sites: Census | None = None
    """Where the clients are sites that hold their own images and state. `data` is then not read."""

    def census(self) -> Census:
        if self.sites is not None:
            return self.sites
        collection = Collection.open(self.data)
        return Census.of(collection, divide(collection, self.spec.settings, self.spec.seed))

    @property
    def last_round(self) -> int:
        spec = self.spec
        return self.pause.tasks * spec.settings.rounds if self.pause else spec.total_rounds

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"
