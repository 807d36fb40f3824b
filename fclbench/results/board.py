"""Boards: the runs that may be ranked together, and their figures as a DataFrame."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from fclbench.errors import InputError, match
from fclbench.results.breakdown import PARTS, breakdown
from fclbench.results.columns import HEADLINE, METRICS, chosen_metrics
from fclbench.results.costs import energy_source, hardware, withhold_unlike_costs
from fclbench.results.differences import differences
from fclbench.results.pareto import front
from fclbench.results.published import Choice, PublishedBoard, find_runs, installed
from fclbench.results.ranking import in_order, rank
from fclbench.results.record import Data, Summary
from fclbench.results.rows import (
    Row,
    choices,
    grouped,
    identity,
    of_newest_source,
    protocol,
    rows_of,
)
from fclbench.results.significance import FEWEST_SEEDS
from fclbench.results.store import DEFAULT_FOLDER as DEFAULT_FOLDER
from fclbench.results.store import Folders
from fclbench.spec.values import Plain

PUBLISHED_MARK = "§"

_FIGURES = ("", "_std", "_low", "_high")


@dataclass(frozen=True)
class Board:
    """Runs that agree in scenario, version, protocol and data."""

    scenario: str
    scenario_version: int
    profile: str
    """The profile, or several if `--set` brought them to one protocol."""
    data: Data
    data_label: str | None
    """What the plan of the published boards says of this data."""
    protocol: dict[str, Plain]
    rows: list[Row]
    left_out: list[Row]
    """Where only rows that keep no raw images were asked for, the others."""
    common_seeds: list[int]
    """Those that all ranked rows have, and on which they are compared."""
    older_runs: int
    """How many runs are hidden because their strategy has since run from other code."""
    differs: dict[str, Plain]
    """What tells it from the other boards of its scenario."""
    is_latest: bool
    """Whether it holds the scenario's latest run."""
    front_metrics: Sequence[str]
    published: PublishedBoard | None
    """Where its published rows come from."""
    apart: PublishedBoard | None
    """One that would stand beside its rows, but for the data or the scenario's version."""

    @property
    def own_rows(self) -> list[Row]:
        return [row for row in self.rows if not row.is_published]

    @property
    def identity(self) -> dict[str, Plain]:
        return identity(self.rows[0].runs[0])

    @property
    def contestants(self) -> list[Row]:
        return [row for row in self.rows if not row.is_reference]

    @property
    def is_tested(self) -> bool:
        """Whether there are seeds enough to test the leads. If not, the order is no claim."""
        return len(self.common_seeds) >= FEWEST_SEEDS

    @property
    def overrides(self) -> dict[str, Plain]:
        """Where the protocol departs from the profile."""
        changed = {key for row in self.rows for run in row.runs for key in run.overrides}
        return {key: value for key, value in self.protocol.items() if key in changed}


def boards(
    records: Iterable[Summary],
    no_raw_images: bool = False,
    published: Sequence[PublishedBoard] = (),
) -> list[Board]:
    """Sort runs into boards, in the order of scenario and profile, the older first.

    With `no_raw_images`, only rows that are known to keep none are shown and ranked.
    Each of `published` joins the board of its protocol and data. Without records, all are shown.
    """
    runs = list(records) or [run for each in published for run in each.runs]
    oldest_first = sorted(runs, key=lambda run: run.finished)
    planned = [*installed().plan.boards, *(each.planned for each in published)]
    labels = {each.fingerprint: each.label for each in planned}
    found: list[Board] = []
    for of_scenario in grouped(oldest_first, lambda run: run.scenario):
        siblings = grouped(of_scenario, lambda run: frozenset(identity(run).items()))
        apart = differences([identity(runs[0]) for runs in siblings])
        for runs, differs in zip(siblings, apart, strict=True):
            is_latest, label = runs[-1] is of_scenario[-1], labels.get(runs[0].data.fingerprint)
            if board := _board(runs, published, no_raw_images, differs, is_latest, label):
                found.append(board)
    if oldest_first and not found:
        raise InputError(
            "Every row keeps raw images, or has records too old to tell. "
            "Run a strategy that keeps none, or leave out --no-raw-images."
        )
    return sorted(found, key=lambda board: (board.scenario, board.profile))


def _board(
    runs: list[Summary],
    published: Sequence[PublishedBoard],
    no_raw_images: bool,
    differs: dict[str, Plain],
    is_latest: bool,
    data_label: str | None,
) -> Board | None:
    latest = runs[-1]
    twin, apart = _published_like(latest, published)
    # A folder that a user names may hold the published records themselves.
    theirs = set(map(_stamp, twin.runs if twin else []))
    own = [run for run in runs if _stamp(run) not in theirs]
    current = of_newest_source(own)
    rows: list[Row] = []
    left_out: list[Row] = []
    for row in rows_of(current) + _published_rows(twin, is_marked=bool(own)):
        (left_out if no_raw_images and row.keeps_images is not False else rows).append(row)
    if not rows:
        return None
    common_seeds = rank(rows)
    rows = in_order(rows)
    withhold_unlike_costs(rows)
    # Or any row that ran on a user's hardware would be on the front, for having a figure at all.
    lacks_energy = own and any(row.is_published and row.withheld for row in rows)
    front_metrics = [metric for metric in HEADLINE if not (lacks_energy and metric == "kwh")]
    for row in front(rows, front_metrics):
        row.is_on_front = True
    return Board(
        scenario=latest.scenario,
        scenario_version=latest.scenario_version,
        profile=" and ".join(sorted({run.profile for row in rows for run in row.runs})),
        data=latest.data,
        data_label=data_label,
        protocol=protocol(latest),
        rows=rows,
        left_out=sorted(left_out, key=lambda row: row.label),
        common_seeds=common_seeds,
        older_runs=len(own) - len(current),
        differs=differs,
        is_latest=is_latest and bool(own),
        front_metrics=front_metrics,
        published=twin,
        apart=apart,
    )


def _published_like(
    run: Summary, published: Sequence[PublishedBoard]
) -> tuple[PublishedBoard | None, PublishedBoard | None]:
    """The board of the run's scenario and protocol: first if the run belongs on it, else second."""
    for board in published:
        for other in board.runs[:1]:
            if (other.scenario, protocol(other)) == (run.scenario, protocol(run)):
                return (board, None) if identity(other) == identity(run) else (None, board)
    return None, None


def _published_rows(published: PublishedBoard | None, is_marked: bool) -> list[Row]:
    return [
        Row(row.runs, row.label + PUBLISHED_MARK * is_marked, is_published=True)
        for row in rows_of(published.runs if published else [])
    ]


def _stamp(run: Summary) -> tuple[object, ...]:
    """The run from which a record was published differs from it, as it has its wall time."""
    return run.strategy, run.seed, run.finished, run.metrics.seconds


def tidy(
    boards: Iterable[Board], columns: Sequence[str] | None = None, by: str | None = None
) -> list[dict[str, object]]:
    """Every row with its board's identity, and unrounded figures: all of them by default.

    With `by`, a row is repeated for each task, client or class, with the accuracy on that.
    """
    metrics = chosen_metrics(columns, METRICS)
    rows = [(row, _tidy_row(board, row, metrics)) for board in boards for row in board.rows]
    if by is None:
        return [line for _, line in rows]
    by = match("breakdown", by, PARTS)
    return [
        line | {by: name, f"{by}_accuracy": mean, f"{by}_accuracy_std": std}
        for row, line in rows
        for name, (mean, std) in breakdown(row, by)
    ]


def _tidy_row(board: Board, row: Row, metrics: list[str]) -> dict[str, object]:
    figures: dict[str, float | None] = {}
    for metric in metrics:
        values = *row.estimate(metric), *(row.interval(metric) or (None, None))
        figures.update(zip([metric + suffix for suffix in _FIGURES], values, strict=True))
    return {
        "scenario": board.scenario,
        "profile": board.profile,
        "rank": row.rank,
        "tested": board.is_tested,
        "strategy": row.strategy,
        "label": row.label,
        **figures,
        "seeds": len(row.runs),
        "diverged": row.count("diverged"),
        "failed": row.count("failed"),
        "trials": row.tuning.trials if row.tuning else None,
        "pareto": row.is_on_front,
        "personal": row.personal,
        "is_reference": row.is_reference,
        "published": row.is_published,
        "keeps_images": row.keeps_images,
        "energy_source": energy_source([row]),
        "hardware": hardware([row]),
        "withheld": row.withheld,
        "settings": choices(row.runs[0]),
        "scenario_version": board.scenario_version,
        "data": board.data.name,
        "data_label": board.data_label,
        "images": board.data.images,
        "fingerprint": board.data.fingerprint,
        "protocol": board.protocol,
        "older_runs": board.older_runs,
        "missing_rows": len(board.published.missing) if board.published else 0,
    }


def frame(
    boards: Iterable[Board], columns: Sequence[str] | None = None, by: str | None = None
) -> pd.DataFrame:
    """The tidy rows. Settings are JSON text, so that one can group by them."""
    table = pd.DataFrame(tidy(boards, columns, by))
    if table.empty:
        return table
    for name in ("settings", "protocol"):
        table[name] = [json.dumps(settings, sort_keys=True) for settings in table[name]]
    figures = {metric + suffix for metric in METRICS for suffix in _FIGURES} & set(table.columns)
    nullable = {"rank": "Int64", "trials": "Int64", "keeps_images": "boolean"}
    return table.astype(nullable | dict.fromkeys(figures, "float64"))


def leaderboard(
    *folders: Folders,
    columns: Sequence[str] | None = None,
    by: str | None = None,
    no_raw_images: bool = False,
    published: Choice = True,
) -> pd.DataFrame:
    """The boards of all records under the folders (by default `results`), one row a line.

    Published rows of the same protocol and data are ranked beside them, unless `published` is
    false. With `"only"`, or with no results at all, these are the published boards.
    """
    runs, beside = find_runs(Summary, folders, published)
    return frame(boards(runs, no_raw_images, beside), columns, by)
