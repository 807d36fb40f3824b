"""Boards in each output format."""

import json
from collections.abc import Callable, Sequence

from tabulate import tabulate

from fclbench.errors import match
from fclbench.results.board import Board, frame, tidy
from fclbench.results.captions import heading, notes
from fclbench.results.cells import Column, columns_of
from fclbench.results.columns import HEADLINE, chosen_metrics
from fclbench.results.layout import terminal_table
from fclbench.text import for_latex, for_markdown, for_spreadsheet

FORMATS = ("table", "markdown", "csv", "json", "latex")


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
    write = {"table": terminal_table, "markdown": _markdown, "latex": _latex}[format]
    metrics = chosen_metrics(columns, ["accuracy"] if by else HEADLINE)
    return "\n\n\n".join(write(board, metrics, by) for board in boards)


def _csv(boards: Sequence[Board], columns: Sequence[str] | None, by: str | None) -> str:
    table = frame(boards, columns, by)
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        table[name] = table[name].map(for_spreadsheet, na_action="ignore")
    return table.to_csv(index=False, lineterminator="\n").removesuffix("\n")


def _markdown(board: Board, metrics: Sequence[str], by: str | None) -> str:
    title, *facts = map(for_markdown, heading(board))
    return "\n\n".join(
        [
            f"### {title}",
            "\n".join(f"- {fact}" for fact in facts),
            _grid(columns_of(board, metrics, by), for_markdown, "pipe"),
            *map(for_markdown, notes(board, metrics)),
        ]
    )


def _latex(board: Board, metrics: Sequence[str], by: str | None) -> str:
    """A float that needs no package."""
    caption = for_latex(". ".join(heading(board)))
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}.}}",
            _grid(columns_of(board, metrics, by), for_latex, "latex_raw"),
            *(rf"\par{{\footnotesize {for_latex(note)}\par}}" for note in notes(board, metrics)),
            r"\end{table}",
        ]
    )


def _grid(columns: list[Column], escape: Callable[[str], str], style: str) -> str:
    cells = [[escape(cell.replace("\n", " ")) for cell in column.cells] for column in columns]
    return tabulate(
        zip(*cells, strict=True),
        headers=[escape(column.title) for column in columns],
        tablefmt=style,
        colalign=[column.align for column in columns],
        disable_numparse=True,
    )
