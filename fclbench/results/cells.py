"""A board's figures as text for people, column by column."""

from collections.abc import Iterator, Sequence
from math import floor, log10
from typing import NamedTuple

from fclbench.results.board import Board
from fclbench.results.breakdown import breakdown
from fclbench.results.captions import (
    FRONT_MARK,
    PERSONAL_MARK,
    REFERENCE_MARK,
    is_marked,
    is_relative,
)
from fclbench.results.columns import FRACTIONS
from fclbench.results.estimates import Estimate
from fclbench.results.rows import Row
from fclbench.text import printable

UNDEFINED, UNTESTED = "-", "?"


class Column(NamedTuple):
    name: str
    cells: list[str]
    """Free of control characters, but for a newline where a cell is best broken."""
    unit: str = ""
    align: str = "right"

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


class Table(NamedTuple):
    heading: list[str]
    columns: list[Column]
    """The first two say what each line is."""
    notes: list[str]


class Scale(NamedTuple):
    """How one column writes all its numbers, so that they compare at a glance."""

    unit: str
    exponent: int
    decimals: int

    def written(self, estimate: Estimate) -> str:
        numbers = (number / 10**self.exponent for number in estimate if number is not None)
        return " ± ".join(f"{number:z.{self.decimals}f}" for number in numbers) or UNDEFINED


PERCENT = Scale("%", exponent=-2, decimals=1)


def columns_of(board: Board, metrics: Sequence[str], by: str | None) -> list[Column]:
    """Rank, strategy, the metrics, any breakdown of the accuracy, the seeds and the tuning."""
    labels = [label_of(row, f" {FRONT_MARK}" * is_marked(board, row)) for row in board.rows]
    return [
        Column("rank", [_rank(board, row) for row in board.rows]),
        Column("strategy", labels, align="left"),
        *figures_of(board.rows, metrics, by),
    ]


def figures_of(rows: list[Row], metrics: Sequence[str], by: str | None = None) -> list[Column]:
    return [
        *(_figures(rows, metric) for metric in metrics),
        *(_breakdown(rows, by) if by else []),
        Column("seeds", [str(len(row.runs)) for row in rows]),
        Column("tuned", [str(row.tuning.trials) if row.tuning else "no" for row in rows]),
    ]


def _rank(board: Board, row: Row) -> str:
    if row.rank is None:
        return REFERENCE_MARK if row.is_reference else UNDEFINED
    return str(row.rank) if board.is_tested else UNTESTED


def label_of(row: Row, mark: str = "") -> str:
    label = printable(row.label) + (PERSONAL_MARK if row.personal else "") + mark
    lost = [f"[{count} {end}]" for end in ("diverged", "failed") if (count := row.count(end))]
    return "\n".join([label, *lost])


def _figures(rows: list[Row], metric: str) -> Column:
    estimates = [row.estimate(metric) for row in rows]
    scale = PERCENT if metric in FRACTIONS else _scale(estimates)
    cells = [
        _withheld(row, metric) if row.withholds(metric) else scale.written(estimate)
        for row, estimate in zip(rows, estimates, strict=True)
    ]
    return Column("kWh" if metric == "kwh" else metric, cells, scale.unit)


def _withheld(row: Row, metric: str) -> str:
    return f"({row.relative_kwh:.2f}×)" if is_relative(row, metric) else "withheld"


def _breakdown(rows: list[Row], by: str) -> Iterator[Column]:
    for part in zip(*(breakdown(row, by) for row in rows), strict=True):
        names, estimates = zip(*part, strict=True)
        yield Column(printable(names[0]), list(map(PERCENT.written, estimates)), PERCENT.unit)


def _scale(estimates: list[Estimate]) -> Scale:
    """Three significant digits for the smallest mean, in thousands or thousandths if need be."""
    magnitude = floor(log10(min((abs(mean) for mean, _ in estimates if mean), default=1)))
    exponent = 0 if -1 <= magnitude <= 3 else magnitude - magnitude % 3
    return Scale(f"×1e{exponent}" if exponent else "", exponent, max(0, 2 - magnitude + exponent))
