"""The work that drivers are given."""

from collections.abc import Sequence
from dataclasses import dataclass

TASKS = 5
TASK_CLASSES = 20
BATCH_SIZE = 32
LR = 0.03


@dataclass(frozen=True)
class FedAvgJob:
    """FedAvg with `cnn4` on task-incremental Split-CIFAR-100, once for each seed.

    The clients are of equal size. Each trains one epoch a round with plain SGD, on cropped and
    flipped images. The tasks so far are scored at each task's end.
    """

    arrays: str
    """The folder of the decoded images."""
    rounds: int
    """Per task."""
    clients: int
    cohort: int
    """How many clients train in a round."""
    max_train: int | None
    seeds: Sequence[int] = (0,)

    def settings(self) -> dict[str, object]:
        """The same work as fclbench's settings."""
        return {
            "model": "cnn4",
            "tasks": TASKS,
            "batch_size": BATCH_SIZE,
            "lr": LR,
            "epochs": 1,
            "rounds": self.rounds,
            "clients": self.clients,
            "participation": self.cohort / self.clients,
            "max_train": self.max_train or "all",
        }


@dataclass(frozen=True)
class FisherJob:
    """The exact diagonal Fisher of a network, over CIFAR-100's first images."""

    arrays: str
    model: str
    image_size: int
    batch_size: int
    """fclbench's. Avalanche is exact only at 1."""
    images: int


@dataclass(frozen=True)
class StepsJob:
    """The training steps of a finished run, and nothing else of it."""

    record: str
