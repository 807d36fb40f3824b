"""The two kinds of target, and when a comparison counts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import isclose

from benchmarks.peers.comparisons import Pair
from benchmarks.peers.rig import Rig

IMAGES_TOLERANCE = 0.03  # Among 1,000 clients, fclbench's hold 10 images only on average.
ACCURACY_TOLERANCE = 0.03
TRACE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Row(ABC):
    work: str
    against: str
    target: float
    measure: Callable[[Rig], Pair]
    unit: str = "s"

    @abstractmethod
    def ratio(self, pair: Pair) -> float: ...

    @abstractmethod
    def goal(self) -> str: ...

    @abstractmethod
    def is_met(self, ratio: float) -> bool: ...

    @abstractmethod
    def flaw(self, pair: Pair) -> str | None:
        """Why the two sides do not compare, if they do not."""


class Lead(Row):
    """The ratio is the peer's cost over ours, and must reach the target."""

    def ratio(self, pair: Pair) -> float:
        ours, theirs = pair
        return theirs.cost / ours.cost

    def goal(self) -> str:
        return f"≥ {self.target:g}"

    def is_met(self, ratio: float) -> bool:
        return ratio >= self.target

    def flaw(self, pair: Pair) -> str | None:
        ours, theirs = pair
        if not isclose(ours.images, theirs.images, rel_tol=IMAGES_TOLERANCE):
            return "unequal work"
        if not isclose(ours.trace or 0, theirs.trace or 0, rel_tol=TRACE_TOLERANCE):
            return "unequal Fishers"
        if not isclose(ours.accuracy or 0, theirs.accuracy or 0, abs_tol=ACCURACY_TOLERANCE):
            return "unequal accuracy"
        return None


class Surcharge(Row):
    """The ratio is our cost over a floor, and must stay within the target."""

    def ratio(self, pair: Pair) -> float:
        ours, floor = pair
        return ours.cost / floor.cost

    def goal(self) -> str:
        return f"≤ {self.target:g}"

    def is_met(self, ratio: float) -> bool:
        return ratio <= self.target

    def flaw(self, pair: Pair) -> str | None:
        ours, floor = pair
        return None if ours.images == floor.images else "unequal work"
