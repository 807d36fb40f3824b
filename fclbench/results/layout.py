"""A table laid out for a terminal of 80 columns."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text
from tabulate import tabulate

from fclbench.results.cells import Column, Table
from fclbench.terminal import console
from fclbench.text import printable

WIDTH = 80

_GAP = 2  # what tabulate leaves between columns
_NARROWEST_LABEL = 12
_WIDEST_NAME = 20


def terminal_table(table: Table) -> str:
    """Long labels wrap, and the columns that do not fit go on in a table below."""
    first, strategy, *figures = (
        each._replace(name=_wrapped(each.name, _WIDEST_NAME)) for each in table.columns
    )
    if _width(first) > _WIDEST_NAME:
        first = _narrowed(first, _WIDEST_NAME)
    room = WIDTH - _width(first) - _GAP
    tight = [each._replace(cells=[c.replace(" ± ", "±") for c in each.cells]) for each in figures]
    if _span(figures) > room - _NARROWEST_LABEL >= _span(tight):
        figures = tight
    tables = [
        _table([first, _narrowed(strategy, room - _span(panel)), *panel])
        for panel in _panels(figures, room - _NARROWEST_LABEL)
    ]
    blocks = [_paragraphs(table.heading), *tables, _paragraphs(table.notes)]
    return "\n\n".join(filter(None, blocks))


def _panels(columns: list[Column], room: int) -> Iterator[list[Column]]:
    panel: list[Column] = []
    for column in columns:
        if panel and _span([*panel, column]) > room:
            yield panel
            panel = []
        panel.append(column)
    yield panel


def _table(columns: list[Column]) -> str:
    # The head goes in as rows, because tabulate would widen each header by two spaces.
    head = [
        [column.name for column in columns],
        [column.unit for column in columns],
        ["-" * _width(column) for column in columns],
    ]
    body = zip(*(column.cells for column in columns), strict=True)
    table = tabulate(
        [*filter(any, head), *body],
        tablefmt="plain",
        colalign=[column.align for column in columns],
        disable_numparse=True,
    )
    return "\n".join(line.rstrip() for line in table.splitlines())


def _narrowed(column: Column, width: int) -> Column:
    return column._replace(cells=[_wrapped(cell, width) for cell in column.cells])


def _span(columns: list[Column]) -> int:
    return sum(_GAP + _width(column) for column in columns)


def _width(column: Column) -> int:
    lines = "\n".join([column.name, column.unit, *column.cells]).splitlines()
    return max(map(cell_len, lines))


def _paragraphs(texts: list[str]) -> str:
    return "\n".join(_wrapped(printable(text), WIDTH) for text in texts)


def _wrapped(text: str, width: int) -> str:
    """By terminal cells, of which some characters take two."""
    if text.isprintable() and cell_len(text) <= width:
        return text.rstrip()
    lines = Text(text).wrap(console, max(width, _NARROWEST_LABEL))
    return "\n".join(line.plain.rstrip() for line in lines)
