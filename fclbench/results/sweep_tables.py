"""Sweeps as tables for a terminal."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fclbench.results.board import boards
from fclbench.results.captions import row_notes
from fclbench.results.cells import Column, Table, figures_of, label_of
from fclbench.results.columns import HEADLINE
from fclbench.results.differences import spelt_value
from fclbench.results.layout import terminal_table
from fclbench.results.record import Summary
from fclbench.results.sweeps import Sweep
from fclbench.results.tables import BETWEEN_TABLES, render
from fclbench.text import printable


def render_sweeps(sweeps: Sequence[Sweep], records: Iterable[Summary]) -> str:
    """A table for each sweep, and then the boards of the runs that no swept key concerns."""
    tables = [terminal_table(_table(sweep)) for sweep in sweeps]
    shown = {id(run) for sweep in sweeps for point in sweep.points for run in point.row.runs}
    if others := [run for run in records if id(run) not in shown]:
        tables.append(render(boards(others)))
    return BETWEEN_TABLES.join(tables)


def _table(sweep: Sweep) -> Table:
    rows = [replace(point.row, label=point.strategy) for point in sweep.points]
    values = [printable(spelt_value(point.value)) for point in sweep.points]
    columns = [
        Column(printable(sweep.key.rpartition(".")[2]), values),
        Column("strategy", list(map(label_of, rows)), align="left"),
        *figures_of(rows, HEADLINE),
    ]
    return Table([sweep.title], columns, list(row_notes(rows, HEADLINE)))
