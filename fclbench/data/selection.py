"""The rows of a table that a scenario uses, with its classes and tasks numbered from 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fclbench.data.table import Column, Indices, Mask, Table
from fclbench.errors import InputError
from fclbench.spec.source import Source


@dataclass(frozen=True)
class Selection:
    rows: Indices
    labels: Indices
    tasks: Indices
    """All 0 without a task column."""
    is_test: Mask | None
    class_names: list[str]
    task_names: list[str] | None


def select(table: Table, source: Source) -> Selection:
    """Apply the source's `exclude` and `order`."""
    label = table.columns[source.label]
    excluded = {label.code(value, "data.exclude") for value in source.exclude}
    classes = [code for code in range(len(label.names)) if code not in excluded]
    labels, class_names = _renumber(label, classes)
    tasks, task_names = np.zeros_like(labels), None
    if source.task is not None:
        task = table.columns[source.task]
        if source.order is None:
            order = np.unique(task.codes[labels >= 0]).tolist()
        else:
            order = [task.code(value, "data.order") for value in source.order]
        if len(set(order)) < len(order):
            raise InputError("data.order lists a task twice: name each once.")
        tasks, task_names = _renumber(task, order)
    rows = np.flatnonzero((labels >= 0) & (tasks >= 0))
    if not len(rows):
        raise InputError("No image is left to use: check the data, data.order and data.exclude.")
    is_test = None if table.is_test is None else table.is_test[rows]
    return Selection(rows, labels[rows], tasks[rows], is_test, class_names, task_names)


def _renumber(column: Column, kept: Sequence[int]) -> tuple[Indices, list[str]]:
    """Each row's position in `kept`, or -1, and the names of what is kept."""
    position = np.full(len(column.names), -1)
    position[list(kept)] = range(len(kept))
    return position[column.codes], [column.names[code] for code in kept]
