"""A row's final accuracy, for each task, client or class by its name."""

from fclbench.errors import match
from fclbench.results.estimates import Estimate
from fclbench.results.record import Summary
from fclbench.results.rows import Row

PARTS = ("task", "client", "class")


def breakdown(row: Row, by: str) -> list[tuple[str, Estimate]]:
    by = match("breakdown", by, PARTS)
    names = part_names(row.runs[0], by)
    per_run = [scores for run in row.complete if (scores := _accuracies(run, by))]
    return [
        (name, Estimate.of([scores[number] for scores in per_run]))
        for number, name in enumerate(names)
    ]


def part_names(run: Summary, by: str) -> list[str]:
    data = run.data
    clients = data.client_names or [f"client {k}" for k in range(len(data.client_sizes[0]))]
    return {"task": data.task_names, "client": clients, "class": data.class_names}[by]


def _accuracies(run: Summary, by: str) -> list[float | None]:
    last_row = run.accuracy_matrix[-1]
    return {"task": last_row, "client": run.client_accuracy, "class": run.class_accuracy}[by]
