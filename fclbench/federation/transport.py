"""A call is a transaction: (local, shared, arguments) → (new local, answer, log, cost)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from fclbench.federation.packing import Packed
from fclbench.federation.party import Moment
from fclbench.results.record import Absence, Carried


@dataclass(frozen=True)
class Version:
    """All that the server knows of a piece of a client's local state."""

    digest: str
    nbytes: int
    images: int


@dataclass(frozen=True)
class Call:
    client: int
    moment: Moment
    arguments: Packed
    local: dict[str, Version]
    """The state to start from. Naming it makes a repeated call harmless."""
    shared: Mapping[str, Packed]
    effort: int
    """The images involved, so that a transport can start the longest call first."""
    made_up_at: Moment | None = None
    """For a call that a site missed, where the run is when it is made."""

    @property
    def now(self) -> Moment:
        return self.made_up_at or self.moment


@dataclass(frozen=True)
class Reply:
    answer: Packed
    local: dict[str, Version]
    touched: list[str]
    """The names of the state that the method used."""
    log: dict[str, float]
    cpu_seconds: float
    """Spent in the strategy's method alone, so the same on every transport."""
    train_images: int


class AbsentError(BaseException):
    """Some clients gave no usable reply. It is no Exception, so that no strategy catches it."""

    def __init__(self, absent: Mapping[int, Absence]) -> None:
        self.absent = dict(absent)


class Transport(Protocol):
    @property
    def cpu_seconds(self) -> float:
        """Processor time spent so far in other processes."""

    @property
    def carried(self) -> Carried:
        """What Flower has carried so far."""

    def carry(self, calls: Sequence[Call], workers: int) -> Iterator[Reply]:
        """Yield the replies in the order of the calls, running at most `workers` at once.

        Only a transport to real sites raises `AbsentError`.
        """

    def close(self) -> None: ...
