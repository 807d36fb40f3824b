"""All that a run has done so far. With the shelf, it is the checkpoint."""

from collections.abc import Callable

from pydantic import BaseModel

from fclbench.federation.transport import Version
from fclbench.measure.energy import Charge
from fclbench.measure.meter import Hardware
from fclbench.measure.traffic import Traffic
from fclbench.results.record import Absence, Carried, Round


class Journal(BaseModel):
    server: dict[str, str] = {}
    """The digest of each central and shared field."""
    clients: dict[int, dict[str, Version]] = {}
    unprepared: dict[int, Absence] = {}
    """The sites that missed a call at this task's beginning, and so learn none of it."""

    rounds: list[Round] = []
    accuracy_matrix: list[list[float | None]] = []
    client_accuracy: list[float | None] = []
    class_accuracy: list[float | None] = []
    test_sizes: list[int] = []
    """Per task, the images of the clients that took part in the last scoring."""
    predictor: list[str] = []
    """The fields that the last scoring used."""

    traffic: Traffic = Traffic()
    carried: Carried = Carried()
    hardware: Hardware | None = None
    charge: Charge = Charge()
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    learning_cpu_seconds: float = 0.0
    train_images: int = 0

    def digests(self) -> set[str]:
        local = (version.digest for own in self.clients.values() for version in own.values())
        return {*self.server.values(), *local}

    def mark(self) -> Callable[[], None]:
        """What undoes all that the latest round's hooks write from now on."""
        entry = self.rounds[-1]
        logs = {"losses": dict(entry.losses), "log": {k: dict(v) for k, v in entry.log.items()}}
        kept = vars(self) | {
            "server": dict(self.server),
            "clients": dict(self.clients),
            "traffic": self.traffic.model_copy(update={"held": dict(self.traffic.held)}),
        }

        def undo() -> None:
            vars(self).update(kept)
            vars(entry).update(logs)

        return undo
