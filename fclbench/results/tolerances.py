"""The metrics that a comparison judges, and how much worse each may get."""

from collections.abc import Iterable
from math import inf, nan

from fclbench.errors import InputError, match

# In percentage points for accuracies, and otherwise in percent of the baseline.
DEFAULT_TOLERANCES = {
    "accuracy": 1.0,
    "forgetting": 2.0,
    "disparity": 2.0,
    "bytes_up": 1.0,
    "bytes_down": 1.0,
    "stored_bytes": 1.0,
    # Between what a busy machine adds to a short run and what a step of twice the cost adds.
    "kwh": 50.0,
    # The part of a run's energy that is free of noise, and the same on any hardware.
    "train_images": 50.0,
}

_GROUPS = {"bytes": ["bytes_up", "bytes_down", "stored_bytes"], "energy": ["kwh", "train_images"]}


def parse_tolerances(assignments: Iterable[str]) -> dict[str, float]:
    """The defaults, overridden by each METRIC=VALUE in turn. `off` is an infinite tolerance."""
    tolerances = dict(DEFAULT_TOLERANCES)
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        name = match("metric", name, [*DEFAULT_TOLERANCES, *_GROUPS])
        value = _number(text)
        if not value >= 0:
            raise InputError(
                f"Cannot read --tolerance {assignment!r}. Give a number from 0, or `off`: "
                "accuracy=2 allows 2 percentage points, and energy=25 allows 25 percent."
            )
        tolerances |= dict.fromkeys(_GROUPS.get(name, [name]), value)
    return tolerances


def _number(text: str) -> float:
    text = text.strip().lower()
    try:
        return inf if text == "off" else float(text.removesuffix("%"))
    except ValueError:
        return nan
