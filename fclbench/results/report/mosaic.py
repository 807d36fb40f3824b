"""Heat maps side by side, on one scale. They share one Axes, as each costs as much as a chart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil, sqrt

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from fclbench.results.report.chart import FAINT, INK, LETTER, WIDTH, add_axes, folded

Grid = NDArray[np.float64]
"""NaN where a cell is empty."""

# One hue that only darkens reads the same to every eye, and in grey print.
SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.06, 1, 256)))
DARK = 0.6
"""The share of the scale from which a cell takes white text."""

# In inches.
_LINE, _MARGIN, _KEY = 0.13, 0.22, 0.42
_TALLEST_PANEL, _TALLEST_CELL = 2.3, 0.45


@dataclass(frozen=True)
class Mosaic:
    panels: Mapping[str, Grid]
    """By title. All have one shape."""
    row_names: Sequence[str]
    column_names: Sequence[str]
    rows_are: str
    columns_are: str
    values_are: str
    highest: float

    def draw(self, figure: Figure) -> None:
        across = min(3, ceil(sqrt(len(self.panels))))
        gutter = 0.12 + LETTER * max(map(len, self.row_names))
        width = (WIDTH - _MARGIN) / across - gutter
        height = min(width, _TALLEST_PANEL, _TALLEST_CELL * len(self.row_names))
        titles = [folded(title, int(width / LETTER) + 1) for title in self.panels]
        above = 0.08 + _LINE * max(map(len, titles))
        stride = above + height + _LINE + 0.04
        total = stride * ceil(len(self.panels) / across)
        figure.set_figheight(total + _MARGIN + _KEY)
        # A unit of these axes is an inch, counted from the top left.
        axes = add_axes(figure, left=_MARGIN, bottom=_MARGIN + _KEY, right=0, top=0)
        axes.set(xlim=(0, WIDTH - _MARGIN), ylim=(total, 0))
        axes.set_axis_off()
        axes.text(-0.1, total / 2, self.rows_are, rotation=90, ha="center", va="center")
        axes.text((WIDTH - _MARGIN + gutter) / 2, total + 0.13, self.columns_are, ha="center")
        for number, (title, grid) in enumerate(zip(titles, self.panels.values(), strict=True)):
            line, place = divmod(number, across)
            left, top = gutter + place * (gutter + width), above + line * stride
            axes.text(left, top - 0.05, "\n".join(title), size=7.5)
            xs = np.linspace(left, left + width, len(self.column_names) + 1)
            ys = np.linspace(top, top + height, len(self.row_names) + 1)
            self._draw_cells(axes, grid, xs, ys)
            self._name_cells(axes, xs, ys)
        self._draw_key(figure)

    @property
    def _scale(self) -> Normalize:
        return Normalize(0, self.highest or 1)

    def _draw_cells(self, axes: Axes, grid: Grid, xs: Grid, ys: Grid) -> None:
        decimals = 0 if self.highest >= 10 else 1
        letters = len(f"{self.highest:.{decimals}f}")
        has_room = xs[1] - xs[0] > LETTER * letters and ys[1] - ys[0] > _LINE
        edges = {"edgecolors": "white", "linewidth": 0.5} if has_room else {"rasterized": True}
        axes.pcolormesh(xs, ys, grid, cmap=SHADES, norm=self._scale).set(**edges)
        if not has_room:
            return
        for row, column in np.argwhere(~np.isnan(grid)):
            value = grid[row, column]
            axes.text(
                _middles(xs)[column],
                _middles(ys)[row],
                f"{value:.{decimals}f}",
                ha="center",
                va="center_baseline",
                size=6.5 if len(self.panels) > 4 else 8,
                color="white" if value > DARK * self.highest > 0 else INK,
            )

    def _name_cells(self, axes: Axes, xs: Grid, ys: Grid) -> None:
        room = LETTER * (1.5 + max(map(len, self.column_names)))
        for x, name in _spaced(xs, self.column_names, room):
            axes.text(x, ys[-1] + 0.03, name, ha="center", va="top", size=7, color=FAINT)
        for y, name in _spaced(ys, self.row_names, _LINE):
            axes.text(xs[0] - 0.03, y, name, ha="right", va="center_baseline", size=7, color=FAINT)

    def _draw_key(self, figure: Figure) -> None:
        top = figure.get_figheight() - 0.27
        axes = add_axes(figure, left=WIDTH / 2 + 0.2, bottom=0.2, right=0.15, top=top)
        key = figure.colorbar(
            ScalarMappable(self._scale, SHADES),
            axes,
            orientation="horizontal",
            ticks=MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]),
        )
        key.outline.set_visible(False)
        axes.tick_params(labelsize=7)
        axes.text(-0.05, 0, self.values_are, transform=axes.transAxes, ha="right", size=7.5)


def _middles(edges: Grid) -> Grid:
    return (edges[:-1] + edges[1:]) / 2


def _spaced(edges: Grid, names: Sequence[str], room: float) -> list[tuple[float, str]]:
    """As many of the cells' names as fit, each with its position."""
    least = room / (edges[1] - edges[0])
    round_steps = (first * 10**power for power in count() for first in (1, 2, 5))
    step = next(step for step in round_steps if step >= least)
    return list(zip(_middles(edges).tolist(), names, strict=True))[::step]
