"""The rows of a table that a scenario uses, with its classes, tasks and clients numbered from 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fclbench.data.splits import sides
from fclbench.data.table import Column, Indices, Mask, Table, require_few_enough
from fclbench.errors import InputError
from fclbench.spec.source import Source

MOST_CLASSES = 50_000


@dataclass(frozen=True)
class Selection:
    rows: Indices
    labels: Indices
    tasks: Indices
    """All 0 without a task column."""
    clients: Indices | None
    groups: Indices | None
    is_test: Mask | None
    class_names: list[str]
    task_names: list[str] | None
    client_names: list[str] | None


def select(table: Table, source: Source) -> Selection:
    """Apply the source's `exclude`, `order` and `test_split`."""
    labels, class_names = _classes(table.columns[source.label], source)
    tasks, task_names = np.zeros_like(labels), None
    if source.task is not None:
        tasks, task_names = _tasks(table.columns[source.task], labels >= 0, source)
    is_used, is_test = (labels >= 0) & (tasks >= 0), None
    if splits := table.columns[source.split] if source.split else table.splits:
        is_train, is_test = sides(splits, source.test_split, table.place)
        is_used &= is_train | is_test
    rows = np.flatnonzero(is_used)
    if not len(rows):
        raise InputError("No image is left to use: check the data, data.order and data.exclude.")
    require_few_enough(len(rows), "The data")

    clients, client_names = None, None
    if source.client is not None:
        client = table.columns[source.client]
        clients, client_names = _renumber(client, np.unique(client.codes[rows]).tolist())
    return Selection(
        rows,
        labels[rows],
        tasks[rows],
        None if clients is None else clients[rows],
        None if source.group is None else _groups(table.columns[source.group])[rows],
        None if is_test is None else is_test[rows],
        class_names,
        task_names,
        client_names,
    )


def _classes(label: Column, source: Source) -> tuple[Indices, list[str]]:
    if len(label.names) > MOST_CLASSES:
        raise InputError(
            f"Column {source.label!r} has {len(label.names):,} classes, and at most "
            f"{MOST_CLASSES:,} can be learnt. Is data.label the right column?"
        )
    excluded = {label.code(value, "data.exclude") for value in source.exclude}
    return _renumber(label, [code for code in range(len(label.names)) if code not in excluded])


def _tasks(task: Column, is_used: Mask, source: Source) -> tuple[Indices, list[str]]:
    if source.order is None:
        return _renumber(task, np.unique(task.codes[is_used]).tolist())
    order = [task.code(value, "data.order") for value in source.order]
    if len(set(order)) < len(order):
        raise InputError("data.order lists a task twice: name each once.")
    return _renumber(task, order)


def _groups(group: Column) -> Indices:
    """A row that names no group is one by itself."""
    if "" not in group.names:
        return group.codes
    own = len(group.names) + np.arange(len(group.codes))
    return np.where(group.codes == group.names.index(""), own, group.codes)


def _renumber(column: Column, kept: Sequence[int]) -> tuple[Indices, list[str]]:
    """Each row's position in `kept`, or -1, and the names of what is kept."""
    position = np.full(len(column.names), -1)
    position[list(kept)] = range(len(kept))
    return position[column.codes], [column.names[code] for code in kept]
