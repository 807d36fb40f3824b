"""Accuracy against what it costs: forgetting, energy and traffic."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from fclbench.results.board import Board
from fclbench.results.estimates import Estimate
from fclbench.results.pareto import front
from fclbench.results.report.chart import FAINT, Chart, add_axes
from fclbench.results.report.looks import Look
from fclbench.results.rows import Row

_WIDEST_LINEAR_RATIO = 30


class Cost(NamedTuple):
    metric: str
    name: str
    label: str
    factor: float
    unit: str | None = None
    """Where ticks carry a unit, with prefixes such as k and M."""


_COSTS = (
    Cost("forgetting", "forgetting", "forgetting (points)", 100),
    Cost("kwh", "energy", "energy for learning", 1_000, "Wh"),
    Cost("bytes_up", "bytes", "uploaded by all clients", 1, "B"),
)


class Point(NamedTuple):
    cost: float
    accuracy: float
    cost_std: float
    accuracy_std: float
    is_on_front: bool


def tradeoff_charts(board: Board, looks: Sequence[Look]) -> Iterator[Chart]:
    for cost in _COSTS:
        best = {row.label for row in front(board.rows, ["accuracy", cost.metric])}
        points = {
            look: point
            for look, row in zip(looks, board.rows, strict=True)
            if (point := _point(row, cost, row.label in best))
        }
        if points:
            yield Chart(
                f"accuracy-{cost.name}",
                f"Accuracy against {cost.name}",
                "Up and to the left is better.",
                partial(_draw, points, cost),
                list(points),
            )


def _point(row: Row, cost: Cost, is_on_front: bool) -> Point | None:
    x, y = _scaled(row.estimate(cost.metric), cost.factor), _scaled(row.estimate("accuracy"), 100)
    return Point(x[0], y[0], x[1], y[1], is_on_front) if x and y else None


def _scaled(estimate: Estimate, factor: float) -> tuple[float, float] | None:
    mean, std = estimate
    return None if mean is None else (factor * mean, factor * (std or 0))


def _draw(points: dict[Look, Point], cost: Cost, figure: Figure) -> None:
    axes = add_axes(figure, right=0.2)
    best = sorted(point for point in points.values() if point.is_on_front)
    steps = [point.cost for point in best], [point.accuracy for point in best]
    axes.step(*steps, where="post", color=FAINT, linestyle="--", linewidth=0.8, zorder=1)
    axes.plot(*steps, "o", markersize=13, mfc="none", mec=FAINT, mew=0.7, zorder=1)
    for look, (x, y, dx, dy, _) in points.items():
        if look.is_coloured:
            cross = [x - dx, x + dx, x, x, x], [y, y, y, y - dy, y + dy]
            axes.plot(*cross, linewidth=0.8, alpha=0.55, **look.paint)
        axes.plot(x, y, markersize=7.5 if look.is_coloured else 10, **look.marks)
    axes.set(xlabel=cost.label, ylabel="accuracy (%)")
    axes.margins(0.08)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    _scale_costs(axes, cost, [point.cost for point in points.values()])
    axes.grid()


def _scale_costs(axes: Axes, cost: Cost, values: list[float]) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if cost.unit is None:
        return
    if min(values) > 0 and max(values) / min(values) > _WIDEST_LINEAR_RATIO:
        axes.set(xscale="log", xlabel=f"{cost.label} (log scale)")
        axes.xaxis.set_major_locator(LogLocator(numticks=5))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.set_xlim(0, 1.1 * max(values) or 1)
    axes.xaxis.set_major_formatter(EngFormatter(cost.unit))
