"""Boards in each output format."""

import json
from collections.abc import Callable, Iterator, Sequence
from math import isnan

from tabulate import tabulate

from fclbench.errors import match
from fclbench.results.board import Board, frame, tidy
from fclbench.results.captions import heading, notes
from fclbench.results.cells import UNTESTED, Column, Table, columns_of
from fclbench.results.columns import HEADLINE, chosen_metrics
from fclbench.results.layout import terminal_table
from fclbench.results.mean_ranks import mean_ranks, standing_for_scenarios
from fclbench.text import for_latex, for_markdown, for_spreadsheet, printable

FORMATS = ("table", "markdown", "csv", "json", "latex")
BETWEEN_TABLES = "\n\n\n"


def render(
    boards: Sequence[Board],
    columns: Sequence[str] | None = None,
    format: str = "table",
    by: str | None = None,
) -> str:
    """One document that holds all the boards, with no newline at its end."""
    format = match("format", format, FORMATS)
    if format == "json":
        return json.dumps(tidy(boards, columns, by), indent=2, allow_nan=False)
    if format == "csv":
        return _csv(boards, columns, by)
    metrics = chosen_metrics(columns, ["accuracy"] if by else HEADLINE)
    tables = [
        Table(heading(board), columns_of(board, metrics, by), list(notes(board, metrics)))
        for board in boards
    ]
    return BETWEEN_TABLES.join(map(WRITERS[format], [*tables, *across_scenarios(boards)]))


def across_scenarios(boards: Sequence[Board]) -> Iterator[Table]:
    standings = mean_ranks(boards)
    if len(standings) < 2:
        return

    def means(name: str) -> Column:
        cells = [UNTESTED if isnan(mean) else f"{mean:.2f}" for mean in standings[name]]
        return Column(name.replace("_", " "), cells)

    names = Column("strategy", list(map(printable, standings["strategy"])), align="left")
    standing = standing_for_scenarios(boards)
    titles = [heading(board)[0] for board in standing]
    note = (
        "Each strategy that is ranked on all these boards counts by its most tuned row. A mean "
        "rank needs every board tested. A place goes by mean accuracy alone, and is no claim."
    )
    if any(board.published and board.published.missing for board in standing):
        note += " Planned rows are still missing from these boards, so nothing here is final."
    columns = [means("mean_rank"), names, means("mean_place")]
    yield Table([f"Across {len(titles)} scenarios", *titles], columns, [note])


def _csv(boards: Sequence[Board], columns: Sequence[str] | None, by: str | None) -> str:
    table = frame(boards, columns, by)
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        table[name] = table[name].map(for_spreadsheet, na_action="ignore")
    return table.to_csv(index=False, lineterminator="\n").removesuffix("\n")


def _markdown(table: Table) -> str:
    title, *facts = map(for_markdown, table.heading)
    return "\n\n".join(
        [
            f"### {title}",
            "\n".join(f"- {fact}" for fact in facts),
            grid(table.columns, for_markdown, "pipe"),
            *map(for_markdown, table.notes),
        ]
    )


def _latex(table: Table) -> str:
    """A float that needs no package."""
    caption = for_latex(". ".join(table.heading))
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}.}}",
            grid(table.columns, for_latex, "latex_raw"),
            *(rf"\par{{\footnotesize {for_latex(note)}\par}}" for note in table.notes),
            r"\end{table}",
        ]
    )


def grid(columns: list[Column], escape: Callable[[str], str], style: str) -> str:
    cells = [[escape(cell.replace("\n", " ")) for cell in column.cells] for column in columns]
    return tabulate(
        zip(*cells, strict=True),
        headers=[escape(column.title) for column in columns],
        tablefmt=style,
        colalign=[column.align for column in columns],
        disable_numparse=True,
    )


WRITERS = {"table": terminal_table, "markdown": _markdown, "latex": _latex}
