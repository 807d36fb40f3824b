"""What a grid asks of a cluster, and how much of a node that takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fclbench.backends.machine import MOST_PER_GPU
from fclbench.errors import InputError


class Resources(NamedTuple):
    cpus: int
    gpus: int = 0


class Machine(NamedTuple):
    """A node, as Ray lists it."""

    id: str
    address: str
    total: Resources
    free: Resources


@dataclass(frozen=True)
class Lease:
    resources: Resources
    workers: int
    """On each of its GPUs, or on its processor if it has none."""

    @property
    def seats(self) -> int:
        return self.workers * max(self.resources.gpus, 1)


@dataclass(frozen=True)
class Demand:
    device: str
    threads: int
    workers: int | None = None
    """The most on each device, if the user says."""
    training_bytes: int = 0

    def lease(self, free: Resources, runs: int) -> Lease | None:
        """What to take for so many runs, or None if not even one fits."""
        seats, on_gpus = free.cpus // self.threads, self.device == "cuda"
        devices = min(free.gpus if on_gpus else 1, seats, runs)
        if not devices:
            return None
        workers = min(self.workers or (MOST_PER_GPU if on_gpus else seats), seats // devices)
        return Lease(Resources(devices * workers * self.threads, devices * on_gpus), workers)

    def seats(self, nodes: Iterable[Resources]) -> int:
        """The most runs that these nodes could take at once."""
        return sum(lease.seats for node in nodes if (lease := self.lease(node, runs=node.cpus)))

    def require_a_node(self, nodes: Sequence[Resources]) -> None:
        most = max((node.cpus for node in nodes if node.gpus or self.device == "cpu"), default=0)
        if most < self.threads * (self.workers or 1):
            kind = "node" if self.device == "cpu" else "node with a GPU"
            asked = f"{self.workers} workers at " if (self.workers or 1) > 1 else "A run at "
            fix = "Lower --workers or threads, or add a larger one." if most else "Add a node."
            raise InputError(
                f"{asked}threads = {self.threads} would not fit: the most CPUs on a {kind} "
                f"of the Ray cluster is {most}. {fix}"
            )


def choose_device(name: str, nodes: Sequence[Resources]) -> str:
    """The driver's own devices do not count, and Ray chooses among a node's GPUs."""
    present = ["cuda", "cpu"] if any(node.gpus for node in nodes) else ["cpu"]
    device = name.strip().lower()
    if device == "auto":
        return present[0]
    if device not in present:
        raise InputError(
            f"The Ray cluster offers no device {name!r}. Choose from: auto, {', '.join(present)}."
        )
    return device
