"""The metrics that a board can show, and a user's choice among them."""

from collections.abc import Sequence

from fclbench.errors import InputError, match
from fclbench.results.record import Metrics

METRICS = tuple(Metrics.model_fields)
HEADLINE = ("accuracy", "forgetting", "disparity", "kwh")
FRACTIONS = (
    "accuracy",
    "average_accuracy",
    "balanced_accuracy",
    "bwt",
    "forgetting",
    "disparity",
    "worst_client",
)
HIGHER_IS_BETTER = ("accuracy", "average_accuracy", "balanced_accuracy", "bwt", "worst_client")
# These depend on the machine, unlike bytes and images.
COSTS = ("kwh", "co2_kg", "seconds", "cpu_seconds")

_ALWAYS_SHOWN = ("rank", "strategy", "seeds", "tuned")


def chosen_metrics(columns: Sequence[str] | None, default: Sequence[str]) -> list[str]:
    """The metrics that `columns` names, each once. A string holds names between commas."""
    if columns is None:
        return list(default)
    names = columns.split(",") if isinstance(columns, str) else columns
    known = [match("column", name, METRICS + _ALWAYS_SHOWN) for name in names if name.strip()]
    if not known:
        raise InputError(f"No column is named. Choose from: {', '.join(METRICS)}.")
    return [name for name in dict.fromkeys(known) if name in METRICS]
