"""Form the tasks: the values of a task column, or else groups of classes in index order."""

from dataclasses import dataclass

import numpy as np

from fclbench.data.collection import Labelling
from fclbench.data.sampling import fair_subset, members
from fclbench.data.table import Indices
from fclbench.errors import InputError
from fclbench.spec.settings import Settings

DEFAULT_CLASS_GROUPS = 5
MOST_TASKS = 1_000
MOST_CLASSES_NAMED = 3


@dataclass(frozen=True)
class Task:
    name: str
    classes: Indices
    """The classes that occur in it, whatever `max_train` leaves."""
    train: Indices
    test: Indices


def form_tasks(rows: Labelling, settings: Settings) -> list[Task]:
    if rows.task_names is None:
        names, task_of = _group_classes(rows, settings.tasks)
    else:
        names, task_of = _first_values(rows.task_names, settings.tasks), rows.tasks
    rows_of = members(task_of)
    tasks = []
    for index, name in enumerate(names):
        own = rows_of.get(index, np.empty(0, np.int64))
        train, test = own[~rows.is_test[own]], own[rows.is_test[own]]
        if settings.max_train is not None:
            train = train[fair_subset(rows.labels[train], min(settings.max_train, len(train)))]
        tasks.append(Task(name, np.unique(rows.labels[own]), train, test))
    return tasks


def _group_classes(rows: Labelling, count: int | None) -> tuple[list[str], Indices]:
    classes = len(rows.class_names)
    count = count or min(DEFAULT_CLASS_GROUPS, classes)
    if count > classes:
        raise InputError(
            f"tasks = {count}, but {rows.name} has only {classes} classes to divide among them. "
            f"Set tasks to at most {classes}."
        )
    groups = np.array_split(np.arange(classes), count)
    names = [_name([rows.class_names[label] for label in group]) for group in groups]
    return names, np.repeat(np.arange(count), [len(group) for group in groups])[rows.labels]


def _name(classes: list[str]) -> str:
    first, last = classes[0], classes[-1]
    if first.isdigit() and last.isdigit():
        return f"classes {first}-{last}" if len(classes) > 1 else f"class {first}"
    return ", ".join(classes) if len(classes) <= MOST_CLASSES_NAMED else f"{first} to {last}"


def _first_values(values: list[str], count: int | None) -> list[str]:
    most = min(len(values), MOST_TASKS)
    count = count or len(values)
    if count > most:
        raise InputError(
            f"Cannot form {count:,} tasks from {len(values):,} values of the task column. "
            f"Set tasks to at most {most}."
        )
    return values[:count]
