"""A table as people save it: its header is searched for, and its empty rows are passed over."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fclbench.data.grids import Grid, Row, grids
from fclbench.data.table import fold, tidy
from fclbench.data.wording import some
from fclbench.errors import InputError, unknown
from fclbench.text import printable

ROWS_ABOVE_HEADER = 100


@dataclass(frozen=True)
class Sheet:
    name: str
    header_row: int
    titles: list[str]
    row_numbers: list[int]
    rows: list[tuple[str, ...]]
    guessed_encoding: str | None

    def cells(self, title: str) -> list[str]:
        """The column with this title, in any letter case."""
        found = [index for index, own in enumerate(self.titles) if fold(own) == fold(title)]
        if not found:
            cause = unknown("column", title, filter(None, self.titles))
            raise InputError(printable(f"In row {self.header_row} of {self.name}: {cause}"))
        if len(found) > 1:
            both = " and ".join(f"{self.titles[i]!r} (column {i + 1})" for i in found)
            raise InputError(
                f"Two columns in row {self.header_row} of {self.name} match {title!r}: {both}. "
                "Rename one."
            )
        return self.cells_at(found[0])

    def cells_at(self, index: int) -> list[str]:
        return [row[index].strip() if index < len(row) else "" for row in self.rows]


def read_sheet(
    path: Path, expected: Collection[str], sheet: str | None = None, encoding: str | None = None
) -> Sheet:
    """The table under the first row that has the most of the `expected` titles."""
    grid, (header_row, header) = _find_header(path.name, grids(path, sheet, encoding), expected)
    numbers, rows, width = [], [], len(header)
    for number, cells in _filled(grid):
        if number <= header_row or cells == header:  # Joined files repeat their header.
            continue
        if len(cells) > width and "".join(cells[width:]).strip():
            raise InputError(
                f"Row {number} of {path.name} has {len(cells)} cells, and the header has {width}. "
                "Put double quotes around a value that holds the delimiter."
            )
        numbers.append(number)
        rows.append(tuple(cells))  # Unlike lists, these cost the garbage collector nothing.
    if not rows:
        raise InputError(f"{path.name} has no rows under a header. List one image in each row.")
    titles = [tidy(title) for title in header]
    return Sheet(path.name, header_row, titles, numbers, rows, grid.guessed_encoding)


def _find_header(name: str, choices: list[Grid], expected: Collection[str]) -> tuple[Grid, Row]:
    wanted = set(map(fold, expected))
    candidates: list[tuple[int, bool, Grid, Row]] = []
    for grid in choices:
        with suppress(InputError):  # With the wrong delimiter, quotes need not pair up.
            for row in islice(_filled(grid), ROWS_ABOVE_HEADER + 1):
                titles = set(map(fold, row[1])) - {""}
                candidates.append((len(titles & wanted), len(titles) > 1, grid, row))
    if not candidates:
        raise InputError(f"{name} holds no table. Give it a header, and a row for each image.")
    hits, _, grid, row = max(candidates, key=lambda each: (*each[:2], -each[3][0]))
    sheets = {own.sheet: None for count, _, own, _ in candidates if count == hits and own.sheet}
    if hits and len(sheets) > 1:
        raise InputError(
            f"Several sheets of {name} have the columns: {some(list(sheets))}. "
            "Set data.sheet to one of them."
        )
    return grid, row


def _filled(grid: Grid) -> Iterator[Row]:
    return (row for row in grid.rows() if "".join(row[1]).strip())
