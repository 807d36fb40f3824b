"""All that a run has done so far. With the shelf, it is the checkpoint."""

from collections.abc import Callable
from typing import NamedTuple

from pydantic import BaseModel

from fclbench.federation.party import Moment
from fclbench.federation.transport import Version
from fclbench.measure.energy import Charge
from fclbench.measure.meter import Hardware
from fclbench.measure.traffic import Traffic
from fclbench.results.record import Carried, Round


class MissedCall(NamedTuple):
    moment: Moment
    arguments: str
    shared: dict[str, str]


class Journal(BaseModel):
    server: dict[str, str] = {}
    """The digest of each central and shared field."""
    clients: dict[int, dict[str, Version]] = {}
    missed: dict[int, list[MissedCall]] = {}
    """The calls at a task's beginning or end that each site has yet to make up for."""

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
        return {*self.servers_digests(), *local}

    def servers_digests(self) -> set[str]:
        missed = [call for calls in self.missed.values() for call in calls]
        given = (digest for call in missed for digest in (call.arguments, *call.shared.values()))
        return {*self.server.values(), *given}

    def mark(self) -> Callable[[], None]:
        """What undoes all that the latest round's hooks write from now on."""
        entry = self.rounds[-1]
        logs = {"losses": dict(entry.losses), "log": {k: dict(v) for k, v in entry.log.items()}}
        kept = vars(self) | {
            "server": dict(self.server),
            "clients": dict(self.clients),
            "missed": {client: list(calls) for client, calls in self.missed.items()},
            "traffic": self.traffic.model_copy(update={"held": dict(self.traffic.held)}),
        }

        def undo() -> None:
            vars(self).update(kept)
            vars(entry).update(logs)

        return undo
