"""All that a run has done so far. With the shelf, it is the checkpoint."""

from pydantic import BaseModel

from fclbench.federation.transport import Version
from fclbench.measure.energy import Charge
from fclbench.measure.meter import Hardware
from fclbench.measure.traffic import Traffic
from fclbench.results.record import Round


class Journal(BaseModel):
    server: dict[str, str] = {}
    """The digest of each central and shared field."""
    clients: dict[int, dict[str, Version]] = {}

    rounds: list[Round] = []
    accuracy_matrix: list[list[float | None]] = []
    client_accuracy: list[float | None] = []
    class_accuracy: list[float | None] = []
    predictor: list[str] = []
    """The fields that the last scoring used."""

    traffic: Traffic = Traffic()
    hardware: Hardware | None = None
    charge: Charge = Charge()
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    learning_cpu_seconds: float = 0.0
    train_images: int = 0

    def digests(self) -> set[str]:
        local = (version.digest for own in self.clients.values() for version in own.values())
        return {*self.server.values(), *local}
