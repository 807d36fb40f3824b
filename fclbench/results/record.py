"""The record: all that one run leaves, and all that tables and figures are made from."""

from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from fclbench.spec.values import Plain

Status = Literal["complete", "diverged", "failed"]
Absence = Literal["gone", "late", "failed", "malformed", "not finite"]
Backend = Literal["local", "ray", "flower"]
EnergySource = Literal["measured", "shared", "modelled"]


class Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)


class Data(Part):
    name: str
    """Where the images came from, such as `uoft-cs/cifar100`."""
    fingerprint: str
    images: int
    """How many images the fingerprint covers, before `tasks` and `max_train` cut them."""
    task_names: list[str]
    has_task_column: bool = False
    """Whether the tasks' names come from the data, and not from their classes."""
    class_names: list[str]
    client_names: list[str] | None = None
    """None where the clients were drawn."""
    train_sizes: list[int]
    """Training images per task."""
    client_sizes: list[list[int]]
    """Training images per task and client."""


class Metrics(Part):
    """What is undefined is None. Accuracies are fractions."""

    accuracy: float | None = None
    average_accuracy: float | None = None
    balanced_accuracy: float | None = None
    bwt: float | None = None
    forgetting: float | None = None
    disparity: float | None = None
    worst_client: float | None = None
    kwh: float | None = None
    co2_kg: float | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    bytes_up: int | None = None
    bytes_down: int | None = None
    stored_bytes: int | None = None
    stored_images: int | None = None
    train_images: int | None = None


class Energy(Part):
    source: EnergySource
    hardware: str
    joules_per_cpu_second: float | None = None
    """The model's constant, where the processor has no meter."""
    learning_cpu_seconds: float
    co2_kg_per_kwh: float
    disturbed: bool = False
    """Whether another program used a metered device, or the run moved to other hardware."""


class Round(Part):
    task: int
    round: int
    losses: dict[int, float | None]
    """Each training client's mean loss; None where it was not finite."""
    log: dict[str, dict[str, float | None]] = {}
    """The strategy's numbers: by name, then by client number or `server`."""
    accuracy: float | None = None
    """Where scored: over the test images of all tasks so far."""
    accuracies: list[float | None] | None = None
    """Where scored: per task so far."""
    disparity: float | None = None
    absent: dict[int, Absence] = {}
    """The sites that the round, or a part of it, went on without."""


class Carried(NamedTuple):
    """Flower's own count of the bytes in its messages, up to the last scoring."""

    up: int = 0
    down: int = 0


class Tuning(Part):
    trials: int
    """The budget, which is the same for every strategy."""
    keys: list[str]
    """The settings of this run that tuning chose."""


class Environment(Part):
    fclbench: str
    strategy: str
    """A digest of the strategy's source, its base classes included."""
    engine: str
    """A digest of the code that prepares data, trains and scores."""
    torch: str
    python: str
    device: str
    backend: Backend = "local"


class Summary(Part):
    """A record without its details: all that a leaderboard needs, and far quicker to read."""

    format: Literal[1] = 1
    status: Status
    error: str | None = None
    finished: AwareDatetime
    wanted: AwareDatetime | None = Field(default=None, exclude=True)
    """When a command returned to this run's code. It lies in a file beside the record."""
    scenario: str
    scenario_version: int
    profile: str
    strategy: str
    is_reference: bool = False
    """Whether the strategy is a yardstick, which is shown and never ranked."""
    keeps_images: bool | None = None
    """Whether the strategy declares raw images or was seen to keep some. None if not known."""
    seed: int
    settings: dict[str, Plain]
    """Every resolved setting; the strategy's own are keyed `STRATEGY.NAME`."""
    overrides: list[str] = []
    """The settings, other than the strategy's own, in which the run departs from its profile."""
    tuning: Tuning | None = None
    data: Data
    accuracy_matrix: list[list[float | None]] = []
    test_sizes: list[int] = []
    client_accuracy: list[float | None] = []
    class_accuracy: list[float | None] = []
    personal: bool = False
    """Whether clients were scored with models of their own."""
    absences: int = 0
    """How often a round went on without a site."""
    metrics: Metrics = Metrics()
    carried: Carried | None = None
    energy: Energy | None = None
    model_sha256: str | None = None
    state_sha256: str | None = None
    environment: Environment

    @property
    def source(self) -> tuple[str, str]:
        return self.environment.strategy, self.environment.engine

    @property
    def last_used(self) -> datetime:
        return max(self.finished, self.wanted or self.finished)


class Record(Summary):
    rounds: list[Round] = []
    partition: list[list[dict[int, int]]] = []
    """Training images by task, client and class. It is left empty beyond 100 clients."""
