"""What `tune` prints."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tabulate import tabulate

from fclbench.results.differences import spelt
from fclbench.studies.tuning.tune import Outcome
from fclbench.text import printable


def summary(outcomes: Sequence[Outcome]) -> str:
    """A table and its notes for each scenario."""
    parts = []
    for (scenario, profile), group in groupby(outcomes, lambda each: (each.scenario, each.profile)):
        own = list(group)
        table = tabulate(
            [[printable(each.strategy), *_cells(each)] for each in own],
            ["strategy", "trials", "defaults\n%", "tuned\n%", "values"],
            colalign=["left", "right", "right", "right", "left"],
            disable_numparse=True,
        )
        heading = printable(f"{scenario}, profile {profile}: accuracy on validation images")
        parts += [heading, table, "\n".join(note for each in own for note in _notes(each))]
    return "\n\n".join(filter(None, parts))


def _cells(outcome: Outcome) -> list[str]:
    if (tuned := outcome.tuned) is None:
        return ["-", "-", "-", outcome.status]
    prefix, before = f"{outcome.strategy}.", tuned.default_accuracy
    return [
        str(tuned.budget),
        "diverged" if before is None else f"{100 * before:.1f}",
        f"{100 * tuned.accuracy:.1f}",
        printable(spelt({key.removeprefix(prefix): each for key, each in tuned.values.items()})),
    ]


def _notes(outcome: Outcome) -> Iterator[str]:
    name = printable(outcome.strategy)
    if outcome.tuned:
        for key, edge in outcome.tuned.edges.items():
            value = printable(spelt({key: outcome.tuned.values[key]}))
            yield f"{name}: {value} lies at the edge of its range, the {edge} value tried."
    elif outcome.status == "diverged":
        yield f"{name}: every trial diverged. Fix a lower lr or strength with --set."
    else:
        yield f"{name}: a trial failed, so nothing was chosen. {outcome.error}"
