"""Each client's final accuracy, a row of dots for each row of the board."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fclbench.results.board import Board
from fclbench.results.report.chart import HEIGHT, LETTER, RULE, Chart, add_axes, folded
from fclbench.results.report.looks import Look
from fclbench.results.rows import Row

_MOST_DOTS = 41
_MOST_ROWS = 40
_LINE = 0.15  # inches


def client_chart(board: Board, looks: Sequence[Look]) -> Iterator[Chart]:
    scores = {
        look: own
        for look, row in zip(looks[:_MOST_ROWS], board.rows, strict=False)
        if (own := _scores(row))
    }
    if not scores:
        return
    caption = "A dot is one client in one seed, after the last task."
    if max(map(len, scores.values())) > _MOST_DOTS:
        caption = f"The clients of all seeds after the last task, as {_MOST_DOTS} even quantiles."
    yield Chart("client-accuracy", "Each client's accuracy", caption, partial(_draw, scores))


def _scores(row: Row) -> list[float]:
    """Not averaged: a drawn client has other data in each seed."""
    return [100 * each for run in row.complete for each in run.client_accuracy if each is not None]


def _draw(scores: dict[Look, list[float]], figure: Figure) -> None:
    labels = [folded(look.label, 23) for look in scores]
    longest = max((len(text) for label in labels for text in label), default=0)
    figure.set_figheight(max(HEIGHT, 0.5 + _LINE * len(scores) * max(map(len, labels))))
    axes = add_axes(figure, left=0.15 + LETTER * longest, right=0.15)
    beside = axes.get_yaxis_transform()
    for line, (look, own) in enumerate(scores.items()):
        dots = np.quantile(own, np.linspace(0, 1, min(len(own), _MOST_DOTS)))
        axes.plot(dots, np.full(len(dots), line), marker=look.marker, linewidth=0.6, **look.paint)
        # Text is far cheaper to draw than ticks.
        label = axes.text(-0.02, line, "\n".join(labels[line]), transform=beside, size=7.5)
        label.set(ha="right", va="center", gid=look.paint["gid"])
    axes.set(ylim=(len(scores) - 0.4, -0.6), yticks=[], xlabel="accuracy (%)")
    axes.spines["left"].set_color(RULE)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="x")
