"""A chart is drawn by one function, and then goes into the page as SVG or into files."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from textwrap import fill, wrap
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from fclbench.files import atomically
from fclbench.results.report.looks import Look

# In inches: a column of a paper, and a phone's screen with the text at its own size.
WIDTH, HEIGHT = 3.9, 2.8
LETTER = 0.062  # The mean width of a letter in a label.
INK, FAINT, RULE = "#1f2933", "#616e7c", "#e4e7eb"

_STYLE: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#9aa5b1",
    "axes.formatter.useoffset": False,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": "DejaVu Sans",
    "font.size": 8.5,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "lines.markeredgecolor": "white",
    "lines.markeredgewidth": 0.4,
    "lines.markersize": 5.5,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.fonttype": "none",
    "text.color": INK,
    "text.parse_math": False,  # A name may hold dollar signs.
    "xtick.color": FAINT,
    "xtick.major.size": 0,
    "ytick.color": FAINT,
    "ytick.major.size": 0,
}


@dataclass(frozen=True)
class Chart:
    name: str
    """The stem of its files."""
    title: str
    caption: str
    draw: Callable[[Figure], None]
    legend: Sequence[Look] = ()
    """For the files. The page has one legend for several charts."""


def add_axes(
    figure: Figure, left: float = 0.52, bottom: float = 0.42, right: float = 0.1, top: float = 0.1
) -> Axes:
    """Axes within margins given in inches. A layout engine would draw everything twice."""
    width, height = figure.get_size_inches()
    inner_width, inner_height = width - left - right, height - bottom - top
    return figure.add_axes(
        (left / width, bottom / height, inner_width / width, inner_height / height)
    )


def shortened(text: str, length: int) -> str:
    """Cut in the middle, since labels that start alike differ at their ends."""
    kept = (length - 1) // 2
    return text if len(text) <= length else f"{text[:kept]}…{text[-kept:]}"


def folded(label: str, length: int) -> list[str]:
    """At most three lines, so that the settings which tell two rows apart can both be read."""
    lines = wrap(label, length, break_on_hyphens=False)
    return lines if len(lines) <= 3 else [*lines[:2], shortened(" ".join(lines[2:]), length)]


def as_svg(chart: Chart, salt: str) -> str:
    """An element for the page, in which `salt` keeps its ids apart from the other charts'."""
    document = StringIO()
    with _drawn(chart, {"svg.hashsalt": salt}) as figure:
        figure.savefig(document, format="svg", dpi=200, transparent=True)
    # Users' text has its angle brackets escaped, so it matches none of these patterns.
    svg = "<svg" + document.getvalue().partition("<svg")[2]
    svg = re.sub(r"<metadata>.*?</metadata>|<style .*?</style>", "", svg, flags=re.DOTALL)
    svg = re.sub(r'<g id="row-(\d+)"', r'<g data-row="\1"', svg)
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)
    return re.sub(r"<(?:path|use|g|text) [^>]*>\s*", _compact, svg)


def as_svg_file(chart: Chart, subtitle: str) -> str:
    """A picture that explains itself, needs no font, and is the same each time that it is drawn."""
    document = StringIO()
    with _drawn(chart, {"svg.hashsalt": chart.name, "svg.fonttype": "path"}) as figure:
        figure.set_size_inches(1.5 * WIDTH, HEIGHT, forward=False)
        figure.text(0.5, 1, f"{chart.title}: {subtitle}", ha="center", va="bottom", size=8)
        _add_legend(figure, chart.legend)
        figure.savefig(document, format="svg", bbox_inches="tight", metadata={"Date": None})
    return re.sub(r" +$", "", document.getvalue(), flags=re.MULTILINE)


def save(chart: Chart, stem: Path) -> list[Path]:
    paths = [stem.with_name(f"{stem.name}.{kind}") for kind in ("pdf", "png")]
    with _drawn(chart, {}) as figure:
        if chart.legend:
            _add_legend(figure, chart.legend)
        for path in paths:
            with atomically(path) as draft:
                figure.savefig(draft, format=path.suffix[1:], dpi=300, bbox_inches="tight")
    return paths


def marker_outline(marker: str) -> str:
    """The points of an SVG polygon, about one unit wide, that matches a marker in the charts."""
    style = MarkerStyle(marker)
    # Curves are cut into pieces of about one unit, so the marker is enlarged first.
    (outline,) = style.get_path().to_polygons(style.get_transform() + Affine2D().scale(20, -20))
    return " ".join(f"{x / 20:.2f},{y / 20:.2f}" for x, y in np.asarray(outline))


@contextmanager
def _drawn(chart: Chart, settings: dict[str, Any]) -> Iterator[Figure]:
    with matplotlib.style.context(["default", _STYLE | settings]), warnings.catch_warnings():
        # A name may be in a script that the font lacks. A browser finds another font for it.
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|Matplotlib currently does not"
        )
        figure = Figure(figsize=(WIDTH, HEIGHT))
        chart.draw(figure)
        yield figure


def _compact(tag: re.Match[str]) -> str:
    """A hundredth of a point is fine enough, and halves the page."""
    return re.sub(r"(?<=\.\d\d)\d+|(?<= )\s+|(?<=>)\n\s*", "", tag[0])


def _add_legend(figure: Figure, looks: Sequence[Look]) -> None:
    grey = [look for look in looks if not look.is_coloured]
    named = [(look, fill(look.label, 50)) for look in looks if look.is_coloured or len(grey) == 1]
    if len(grey) > 1:
        named.append((grey[0], f"{len(grey)} more"))
    longest = max(len(label) for _, label in named)
    figure.legend(
        [Line2D([], [], **look.marks) for look, _ in named],
        [label for _, label in named],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=max(1, 60 // (longest + 7)),
        frameon=False,
        fontsize=8,
        columnspacing=1.2,
    )
