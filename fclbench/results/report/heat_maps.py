"""The partition, the accuracy matrices and the queues."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from fclbench.results.board import Board
from fclbench.results.record import Record, Summary
from fclbench.results.report.chart import Chart, shortened
from fclbench.results.report.curves import rounds_of
from fclbench.results.report.looks import Look
from fclbench.results.report.mosaic import Grid, Mosaic
from fclbench.results.rows import Row
from fclbench.text import printable

_MOST_PANELS = 9


def partition_chart(board: Board) -> Iterator[Chart]:
    run = _first_seed(board)
    sizes = np.array(run.data.client_sizes, dtype=float).T
    shares = 100 * sizes / np.maximum(1, sizes.sum(0))
    mosaic = Mosaic(
        {f"seed {run.seed}": shares},
        row_names=_client_names(run),
        column_names=_task_numbers(board),
        rows_are="client",
        columns_are="task",
        values_are="share of the task (%)",
        highest=shares.max(),
    )
    caption = "Each client's share of each task's training images."
    yield Chart("partition", "The partition", caption, mosaic.draw)


def class_chart(board: Board) -> Iterator[Chart]:
    run = _first_seed(board)
    tasks = run.partition[:_MOST_PANELS] if isinstance(run, Record) else []
    if not tasks:
        return
    everything = range(len(run.data.class_names))
    classes = [
        everything if run.data.has_task_column else sorted(set().union(*each)) for each in tasks
    ]
    shares = np.full((len(tasks), len(tasks[0]), max(map(len, classes))), np.nan)
    for task, clients in enumerate(tasks):
        for client, counts in enumerate(clients):
            if size := sum(counts.values()):
                own = [100 * counts.get(label, 0) / size for label in classes[task]]
                shares[task, client, : len(own)] = own
    mosaic = Mosaic(
        {f"task {task + 1}": grid for task, grid in enumerate(shares)},
        row_names=_client_names(run),
        column_names=[str(place + 1) for place in range(shares.shape[2])],
        rows_are="client",
        columns_are="the task's classes, in order",
        values_are="share of the client's images (%)",
        highest=float(np.nanmax(shares)),
    )
    caption = f"The classes of each client's training images, in seed {run.seed}."
    yield Chart("class-shares", "Each client's classes", caption, mosaic.draw)


def matrix_chart(board: Board, looks: Sequence[Look]) -> Iterator[Chart]:
    tasks = _task_numbers(board)
    panels = {
        look.label: mean_matrix(row)
        for look, row in zip(looks[:_MOST_PANELS], board.rows, strict=False)
        if row.complete
    }
    if panels:
        mosaic = Mosaic(panels, tasks, tasks, "after task", "on task", "accuracy (%)", highest=100)
        caption = "Means over the seeds. A column that fades is a task being forgotten."
        yield Chart("accuracy-matrices", "Accuracy matrices", caption, mosaic.draw)


def queue_chart(board: Board, looks: Sequence[Look]) -> Iterator[Chart]:
    queues = [
        (look.label, grid[1:, :-1])
        for look, row in zip(looks, board.rows, strict=True)
        if not np.isnan(grid := mean_queues(row))[1:, :-1].all()
    ]
    if panels := dict(queues[:_MOST_PANELS]):
        tasks, highest = _task_numbers(board), float(np.nanmax(list(panels.values())))
        mosaic = Mosaic(
            panels, tasks[1:], tasks[:-1], "during task", "past task", "mean queue", highest
        )
        caption = "How hard each past task is replayed: the mean over rounds, clients and seeds."
        yield Chart("queues", "Queues of forgetting", caption, mosaic.draw)


def mean_matrix(row: Row) -> Grid:
    """In percent, over the complete seeds."""
    cells = defaultdict(list)
    for run in row.complete:
        for after, scores in enumerate(run.accuracy_matrix):
            for task, score in enumerate(scores):
                if score is not None:
                    cells[after, task].append(100 * score)
    return _means(row, cells)


def mean_queues(row: Row) -> Grid:
    """By current and past task, from the numbers that a strategy logs as `queue.K`."""
    past = {f"queue.{task}": task for task in range(len(row.runs[0].data.task_names))}
    cells: dict[tuple[int, int], list[float]] = defaultdict(list)
    for rounds in rounds_of(row):
        for entry in rounds:
            for name in entry.log.keys() & past.keys():
                lengths = entry.log[name].values()
                cells[entry.task, past[name]] += [each for each in lengths if each is not None]
    return _means(row, cells)


def _means(row: Row, cells: dict[tuple[int, int], list[float]]) -> Grid:
    tasks = len(row.runs[0].data.task_names)
    grid = np.full((tasks, tasks), np.nan)
    for place, values in cells.items():
        grid[place] = fmean(values) if values else np.nan
    return grid


def _first_seed(board: Board) -> Summary:
    return min((run for row in board.rows for run in row.runs), key=lambda run: run.seed)


def _client_names(run: Summary) -> list[str]:
    names = run.data.client_names or map(str, range(len(run.data.client_sizes[0])))
    return [shortened(printable(name), 15) for name in names]


def _task_numbers(board: Board) -> list[str]:
    return [str(task + 1) for task in range(len(board.data.task_names))]
