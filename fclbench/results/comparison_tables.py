"""A comparison as text: a table for each row, and then the verdict."""

from collections.abc import Callable, Sequence
from math import inf
from statistics import fmean
from typing import NamedTuple

from rich.filesize import decimal
from rich.text import Text
from tabulate import tabulate

from fclbench.results.captions import heading
from fclbench.results.cells import UNDEFINED
from fclbench.results.changes import Change
from fclbench.results.columns import FRACTIONS
from fclbench.results.comparison import Comparison, seeds_named
from fclbench.results.differences import spelt
from fclbench.results.estimates import CONFIDENCE
from fclbench.results.layout import WIDTH
from fclbench.terminal import console
from fclbench.text import for_markdown, printable

_HEADERS = ("metric", "baseline", "new", "change", f"{CONFIDENCE:.0%} interval", "limit", "verdict")
_ALIGNMENT = ("left", "right", "right", "right", "right", "right", "left")


class _Style(NamedTuple):
    text: Callable[[str], str]
    table: Callable[[list[list[str]]], str]
    title: str
    between_lines: str


def _wrapped(text: str) -> str:
    return "\n".join(line.plain.rstrip() for line in Text(printable(text)).wrap(console, WIDTH))


def _plain_table(rows: list[list[str]]) -> str:
    # The head goes in as a row, because tabulate would widen each header by two spaces.
    table = tabulate([_HEADERS, *rows], [], "plain", colalign=_ALIGNMENT, disable_numparse=True)
    return "\n".join(line.rstrip() for line in table.splitlines())


def _pipe_table(rows: list[list[str]]) -> str:
    cells = [[for_markdown(cell) for cell in row] for row in rows]
    return tabulate(cells, _HEADERS, "pipe", colalign=_ALIGNMENT, disable_numparse=True)


_STYLES = {
    "table": _Style(_wrapped, _plain_table, title="", between_lines="\n"),
    "markdown": _Style(for_markdown, _pipe_table, title="### ", between_lines="\n\n"),
}
FORMATS = tuple(_STYLES)


def render(comparisons: Sequence[Comparison], format: str = "table") -> str:
    style = _STYLES[format]
    sections = [_section(comparison, style) for comparison in comparisons]
    return "\n\n".join([*sections, _verdict(comparisons, style)])


def _section(comparison: Comparison, style: _Style) -> str:
    seeds = f", {seeds_named(comparison.seeds)}" if comparison.seeds else ""
    lines = [style.title + style.text(f"{_name(comparison)}{seeds}")]
    if comparison.changes:
        lines.append(style.table([_cells(change) for change in comparison.changes]))
    lines += [style.text(f"Regression: {fault}.") for fault in comparison.faults]
    lines += map(style.text, comparison.notes)
    return style.between_lines.join(lines)


def _verdict(comparisons: Sequence[Comparison], style: _Style) -> str:
    worse = [each for each in comparisons if each.regressions]
    rows = f"{len(comparisons)} row{'s' * (len(comparisons) > 1)}"
    if not worse:
        return f"{style.title}No regression in {rows}"
    items = [style.text(f"- {_name(each)}: {'; '.join(each.regressions)}") for each in worse]
    title = f"{style.title}Regressions in {len(worse)} of {rows}"
    return title + style.between_lines + "\n".join(items)


def _name(comparison: Comparison) -> str:
    board = comparison.board
    differs = f" ({spelt(board.differs)})" if board.differs else ""
    return f"{comparison.label} on {heading(board)[0]}{differs}"


def _cells(change: Change) -> list[str]:
    unit = " pt" if change.metric in FRACTIONS else "%"
    interval = change.interval
    return [
        change.metric,
        _figure(change.metric, fmean(change.before)),
        _figure(change.metric, fmean(change.after)),
        "from 0" if change.mean == inf else _signed(change.mean) + unit,
        " to ".join(map(_signed, interval)) if interval else UNDEFINED,
        "off" if change.tolerance == inf else f"{change.tolerance:.3g}{unit}",
        "WORSE" if change.verdict == "regression" else change.verdict,
    ]


def _figure(metric: str, value: float) -> str:
    if metric in FRACTIONS:
        return f"{value:z.1%}"
    if "bytes" in metric:
        return decimal(round(value)).replace("bytes", "B")
    return f"{value:,.0f}" if metric == "train_images" and value < 1e6 else f"{value:.2e}"


def _signed(number: float) -> str:
    """At most six characters, which keeps the table within the terminal."""
    if abs(number) < 999:
        return f"{number:+z.1f}"
    return f"{number:+.0f}" if abs(number) < 99_999 else f"{number:+.0e}"
