"""New runs against a baseline: what changed in each row, and whether that is a regression."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from fclbench.results.board import Board, boards
from fclbench.results.changes import Change
from fclbench.results.columns import COSTS
from fclbench.results.costs import withhold_unlike_costs
from fclbench.results.pairing import Pair, pairs
from fclbench.results.record import Summary
from fclbench.results.rows import Row
from fclbench.results.tolerances import DEFAULT_TOLERANCES

Paired = list[tuple[Summary, Summary]]


@dataclass
class Comparison:
    """Of one row."""

    board: Board
    label: str
    seeds: list[int] = field(default_factory=list)
    """Those that are complete on both sides."""
    changes: list[Change] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Regressions that have no figure, such as a missing run."""
    notes: list[str] = field(default_factory=list)

    @property
    def regressions(self) -> list[str]:
        worse = [change.metric for change in self.changes if change.verdict == "regression"]
        return self.faults + worse


def compare(
    baseline: Iterable[Summary],
    new: Iterable[Summary],
    tolerances: Mapping[str, float] = DEFAULT_TOLERANCES,
) -> list[Comparison]:
    """Each side is read as a leaderboard reads it: by its newest code, and each seed once."""
    return [_compare_row(pair, tolerances) for pair in pairs(boards(baseline), boards(new))]


def _compare_row(pair: Pair, tolerances: Mapping[str, float]) -> Comparison:
    before, after = _by_seed(pair.baseline), _by_seed(pair.new)
    paired = [
        (run, after[seed])
        for seed, run in before.items()
        if seed in after and run.status == after[seed].status == "complete"
    ]
    row = pair.baseline or pair.new
    assert row is not None, "a pair has at least one side"
    comparison = Comparison(
        pair.board,
        row.label,
        seeds=[run.seed for run, _ in paired],
        faults=list(_lost_runs(before, after)),
        notes=[pair.remark] if pair.remark else [],
    )
    unjudged = [seed for seed in after if seed not in before or before[seed].status != "complete"]
    if unjudged:
        comparison.notes.append(f"The baseline has no complete run of {seeds_named(unjudged)}.")
    if unlike := _why_costs_are_unlike(paired):
        comparison.notes.append(f"Energy is not compared: {unlike}.")
    for metric, tolerance in tolerances.items():
        if not (unlike and metric in COSTS):
            _add_change(comparison, paired, metric, tolerance)
    return comparison


def seeds_named(seeds: list[int]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"


def _by_seed(row: Row | None) -> dict[int, Summary]:
    return {run.seed: run for run in row.runs} if row else {}


def _lost_runs(before: dict[int, Summary], after: dict[int, Summary]) -> Iterator[str]:
    if missing := [seed for seed in before if seed not in after]:
        yield f"{seeds_named(missing)} missing"
    for status in ("failed", "diverged"):
        if seeds := [seed for seed, run in after.items() if run.status == status]:
            yield f"{seeds_named(seeds)} {status}"


def _why_costs_are_unlike(paired: Paired) -> str | None:
    sides = [Row(list(runs), label="") for runs in zip(*paired, strict=True)]
    withhold_unlike_costs(sides)
    for side, name in zip(sides, ("the baseline", "the new runs"), strict=False):
        if side.withheld:
            return f"for {name}, {side.withheld}"
    return None


def _add_change(comparison: Comparison, paired: Paired, metric: str, tolerance: float) -> None:
    values = [(getattr(old.metrics, metric), getattr(new.metrics, metric)) for old, new in paired]
    values = [(before, after) for before, after in values if before is not None]
    if any(after is None for _, after in values):
        comparison.faults.append(f"{metric} is no longer defined")
    elif values:
        before, after = zip(*values, strict=True)
        comparison.changes.append(Change(metric, before, after, tolerance))
