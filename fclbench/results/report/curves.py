"""Scores round by round, with the tasks' boundaries and a band over the seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from fclbench.results.board import Board
from fclbench.results.estimates import Estimate
from fclbench.results.record import Record, Round
from fclbench.results.report.chart import FAINT, RULE, Chart, add_axes, shortened
from fclbench.results.report.looks import Look
from fclbench.results.rows import Row
from fclbench.text import printable

Score = Callable[[Round], float | None]

_MOST_POINTS = 150
_MOST_MARKED_TASKS = 25
_MOST_NAMED_TASKS = 10
_LETTERS_ACROSS = 60


class Curve(NamedTuple):
    rounds: NDArray[np.int_]
    """Counted from 1, through all tasks."""
    mean: NDArray[np.float64]
    std: NDArray[np.float64]


def current_task_accuracy(entry: Round) -> float | None:
    return entry.accuracies[entry.task] if entry.accuracies else None


_KINDS: dict[str, tuple[str, str, Score]] = {
    "stream accuracy": ("%", "On the test images of all tasks so far.", lambda r: r.accuracy),
    "current-task accuracy": ("%", "On the task that is being learnt.", current_task_accuracy),
    "disparity": ("points", "The spread of the clients' accuracies.", lambda r: r.disparity),
}


def rounds_of(row: Row) -> list[list[Round]]:
    """Each complete seed's rounds."""
    return [run.rounds for run in row.complete if isinstance(run, Record)]


def curve(row: Row, score: Score) -> Curve | None:
    """In percent, over the complete seeds, at the rounds that were scored."""
    scores = defaultdict(list)
    for rounds in rounds_of(row):
        for number, entry in enumerate(rounds, start=1):
            if (value := score(entry)) is not None:
                scores[number].append(100 * value)
    if not scores:
        return None
    # Thinned from the end, so that the final score stays.
    numbers = sorted(scores, reverse=True)[:: ceil(len(scores) / _MOST_POINTS)][::-1]
    estimates = np.array([Estimate.of(scores[number]) for number in numbers], dtype=float)
    return Curve(np.array(numbers), estimates[:, 0], np.nan_to_num(estimates[:, 1]))


def curve_charts(board: Board, looks: Sequence[Look]) -> Iterator[Chart]:
    for name, (unit, caption, score) in _KINDS.items():
        curves = {
            look: found
            for look, row in zip(looks, board.rows, strict=True)
            if (found := curve(row, score))
        }
        if curves:
            draw = partial(_draw, board, curves, f"{name} ({unit})")
            yield Chart(name.replace(" ", "-"), name.capitalize(), caption, draw, list(curves))


def _draw(board: Board, curves: dict[Look, Curve], label: str, figure: Figure) -> None:
    axes = add_axes(figure, top=0.22)
    per_task = int(board.protocol["rounds"] or 1)
    for look, (rounds, mean, std) in curves.items():
        task_ends = np.flatnonzero(rounds % per_task == 0)
        marked = task_ends[:: ceil(len(task_ends) / _MOST_MARKED_TASKS) or 1].tolist()
        axes.plot(rounds, mean, markevery=marked, clip_on=False, **look.marks)
        if look.is_coloured and std.any():
            low, high = np.clip([mean - std, mean + std], 0, 100)
            axes.fill_between(rounds, low, high, alpha=0.1, lw=0, **look.paint).set_zorder(1)
    total = per_task * len(board.data.task_names)
    axes.set(xlim=(0, total * 1.02), xlabel="round", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
    _mark_tasks(axes, board, per_task)


def _mark_tasks(axes: Axes, board: Board, per_task: int) -> None:
    """Shade every second task, and name each above the axes where there is room."""
    names, along_x = board.data.task_names, axes.get_xaxis_transform()
    shaded = [(task * per_task, per_task) for task in range(1, len(names), 2)]
    axes.broken_barh(shaded, (0, 1), transform=along_x, color=RULE, alpha=0.45, lw=0, zorder=0)
    if len(names) > _MOST_NAMED_TASKS:
        return
    for task, name in enumerate(names):
        text = printable(name) if board.data.has_task_column else f"task {task + 1}"
        text = shortened(text, _LETTERS_ACROSS // len(names))
        middle = (task + 0.5) * per_task
        axes.text(middle, 1.03, text, transform=along_x, ha="center", size=7, color=FAINT)
