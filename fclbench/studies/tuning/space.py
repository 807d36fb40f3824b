"""What tuning searches, and the values that each trial takes."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, cast, get_origin

from fclbench.errors import InputError
from fclbench.spec.hyper import Hyper, annotation, declared
from fclbench.spec.run import RunSpec
from fclbench.spec.values import Plain

LEARNING_RATES = {"sgd": (0.001, 1.0), "adam": (0.00003, 0.03)}
_LEAST_RATIO_FOR_LOG_SCALE = 10

Edge = Literal["lowest", "highest"]
Point = dict[str, Plain]
"""A value for each searched setting, keyed as for `--set`."""


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    is_whole: bool = False
    limits: tuple[float | None, float | None] = (None, None)
    """The values beyond which the setting itself cannot go."""

    def at(self, share: float) -> Plain:
        # Whole numbers get a margin, so that rounding gives the two ends their full share.
        low, high = (self.low - 0.5, self.high + 0.5) if self.is_whole else (self.low, self.high)
        if self.low > 0 and self.high >= _LEAST_RATIO_FOR_LOG_SCALE * self.low:
            value = low * (high / low) ** share
        else:
            value = low + (high - low) * share
        # Short enough to type, and the same whatever a machine's last bits are.
        digits = 3 + max(int(math.log10(max(abs(low), abs(high)) / (high - low))), 0)
        rounded = round(value) if self.is_whole else float(f"{value:.{digits}g}")
        return min(max(rounded, self.low), self.high)

    def edge(self, best: Plain, tried: Sequence[Plain]) -> Edge | None:
        """Whether no trial lies beyond the best value, though one could."""
        numbers = cast(Sequence[float], tried)
        if best in self.limits or min(numbers) == max(numbers):
            return None
        return "lowest" if best == min(numbers) else "highest" if best == max(numbers) else None


@dataclass(frozen=True)
class Choices:
    values: tuple[Plain, ...]

    def at(self, share: float) -> Plain:
        return self.values[int(share * len(self.values))]

    def edge(self, best: Plain, tried: Sequence[Plain]) -> None:
        return None


Space = Mapping[str, Range | Choices]


def space_of(spec: RunSpec, strategy: type, fixed: Container[str]) -> Space:
    """`lr` comes first, which gives every strategy the same learning rates."""
    space: dict[str, Range | Choices] = {"lr": Range(*LEARNING_RATES[spec.settings.optimizer])}
    for name, setting in declared(strategy, Hyper).items():
        if setting.search is not None:
            key = f"{spec.strategy}.{name}"
            space[key] = _axis(key, setting, annotation(strategy, name) or type(setting.default))
    return {key: axis for key, axis in space.items() if key.lower() not in fixed}


def points(space: Space, defaults: Mapping[str, Plain], trials: int) -> list[Point]:
    """The defaults, then Sobol's sequence. A larger budget only adds to the list.

    A small space gives fewer points than trials, as none is repeated.
    """
    from scipy.stats import qmc  # Slow to import, and only tuning needs it.

    # Its first point is a corner, whose place the defaults take.
    shares = qmc.Sobol(len(space), scramble=False).random_base2(trials.bit_length())[1:trials]
    drawn = [
        tuple(a.at(s) for a, s in zip(space.values(), row, strict=True)) for row in shares.tolist()
    ]
    distinct = dict.fromkeys([tuple(defaults[key] for key in space), *drawn])
    return [dict(zip(space, values, strict=True)) for values in distinct]


def edges(space: Space, best: Point, tried: Sequence[Point]) -> dict[str, Edge]:
    found = {key: axis.edge(best[key], [p[key] for p in tried]) for key, axis in space.items()}
    return {key: edge for key, edge in found.items() if edge}


def _axis(key: str, setting: Hyper, kind: object) -> Range | Choices:
    search = setting.search
    if not isinstance(search, tuple | list) or not search:
        raise InputError(
            f"{key} has search={search!r}. Make it (low, high), or a tuple of choices."
        )
    numbers = [each for each in search if isinstance(each, int | float) and type(each) is not bool]
    if len(search) != 2 or len(numbers) != 2 or get_origin(kind) is Literal:
        return Choices(tuple(search))
    low, high = numbers
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{key} has search={search!r}. Make it (low, high), finite and rising.")
    return Range(low, high, kind is int, (setting.minimum, setting.maximum))
