"""A call is a transaction: (local, shared, arguments) → (new local, answer, log, cost)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from fclbench.federation.packing import Packed
from fclbench.federation.party import Moment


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
    shared: dict[str, Packed]
    effort: int
    """The images involved, so that a transport can start the longest call first."""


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


class Transport(Protocol):
    @property
    def cpu_seconds(self) -> float:
        """Processor time spent so far in other processes."""

    def carry(self, calls: Sequence[Call], workers: int) -> Iterator[Reply]:
        """Yield the replies in the order of the calls, running at most `workers` at once."""

    def close(self) -> None: ...
