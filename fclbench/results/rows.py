"""A board's rows: which runs share a mean, and in what order the means stand."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mean, stdev
from typing import NamedTuple, TypeVar

from fclbench.results.columns import COSTS
from fclbench.results.differences import differences, spelt
from fclbench.results.record import Status, Summary
from fclbench.spec.settings import OUTSIDE_PROTOCOL
from fclbench.spec.values import Plain

Item = TypeVar("Item")


class Estimate(NamedTuple):
    """A metric over seeds. One seed has no standard deviation."""

    mean: float | None
    std: float | None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Estimate":
        known = [value for value in values if value is not None]
        return cls(mean(known) if known else None, stdev(known) if len(known) > 1 else None)


@dataclass
class Row:
    """One strategy, with one source and one set of settings."""

    runs: list[Summary]
    """One for each seed."""
    label: str
    """The strategy, and what tells this row from the strategy's others."""
    rank: int | None = None
    withheld: str | None = None
    """Why its energy and time may not stand beside the other rows'."""

    @property
    def strategy(self) -> str:
        return self.runs[0].strategy

    @property
    def personal(self) -> bool:
        return any(run.personal for run in self.runs)

    @cached_property
    def complete(self) -> list[Summary]:
        return [run for run in self.runs if run.status == "complete"]

    def count(self, status: Status) -> int:
        return sum(run.status == status for run in self.runs)

    def withholds(self, metric: str) -> bool:
        return self.withheld is not None and metric in COSTS

    def estimate(self, metric: str) -> Estimate:
        """Over the complete runs in which the metric is defined."""
        runs = [] if self.withholds(metric) else self.complete
        return Estimate.of(getattr(run.metrics, metric) for run in runs)


def protocol(run: Summary) -> dict[str, Plain]:
    """The settings that all rows of a board share."""
    return {key: value for key, value in run.settings.items() if not _may_vary(key)}


def choices(run: Summary) -> dict[str, Plain]:
    """The settings that may differ between the rows of a board."""
    return {key: value for key, value in run.settings.items() if _may_vary(key)}


def _may_vary(key: str) -> bool:
    return key in OUTSIDE_PROTOCOL or "." in key


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def of_newest_source(runs: Sequence[Summary]) -> list[Summary]:
    """Those of `runs` whose code is that of their strategy's latest run."""
    newest = {run.strategy: run.source for run in sorted(runs, key=lambda run: run.last_used)}
    return [run for run in runs if run.source == newest[run.strategy]]


def ranked_rows(runs: Sequence[Summary]) -> list[Row]:
    """The rows of `runs`, which come oldest first: by rank, and then the unranked."""
    rows = [row for own in grouped(runs, lambda run: run.strategy) for row in _variants(own)]
    # Rounding keeps equal means equal, whatever the arithmetic did to their last bits.
    scored = [
        (row, round(accuracy, 12))
        for row in rows
        if len(row.complete) == len(row.runs)
        and (accuracy := row.estimate("accuracy").mean) is not None
    ]
    scores = sorted(score for _, score in scored)
    for row, score in scored:
        row.rank = 1 + len(scores) - bisect_right(scores, score)
    return sorted(rows, key=lambda row: (row.rank is None, row.rank, row.label))


def _variants(runs: list[Summary]) -> list[Row]:
    """One strategy's rows. A seed's later run takes the place of its earlier one."""
    groups = grouped(runs, lambda run: frozenset(run.settings.items()))
    rows = []
    for group, own in zip(groups, differences([choices(g[0]) for g in groups]), strict=True):
        by_seed = {run.seed: run for run in group}
        rows.append(Row([by_seed[seed] for seed in sorted(by_seed)], _label(group[0], own)))
    return rows


def _label(run: Summary, own: dict[str, Plain]) -> str:
    def short(key: str) -> str:
        name = key.removeprefix(f"{run.strategy}.")
        return key if name in run.settings else name

    described = spelt({short(key): value for key, value in own.items()})
    return f"{run.strategy} ({described})" if own else run.strategy
