"""What `show` prints of a user's data: its counts, and what would spoil a result."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from fclbench.data.audit import class_sizes, client_names, flaws
from fclbench.data.collection import Collection
from fclbench.data.division import count_tasks, divide
from fclbench.data.table import Indices
from fclbench.spec.settings import Settings
from fclbench.text import printable

_SEED = 0
_MOST_ROWS = 200
_MOST_TASK_COLUMNS = 8


def counts(folder: Path, settings: Settings) -> Iterator[str]:
    rows = Collection.open(folder)
    division = divide(rows, settings, _SEED)
    train, test = division.train_sizes, division.test_sizes
    kind = "images" if rows.inputs is None else "feature vectors"
    yield printable(f"{rows.name}: {len(rows):,} {kind}, fingerprint {rows.fingerprint[:16]}")
    yield _table("task", division.task_names, [("train", train.sum(1)), ("test", test.sum(1))])
    columns = [("train", train.sum(0)), ("test", test.sum(0))]
    if len(train) <= _MOST_TASK_COLUMNS:
        columns += [(f"task {number}", sizes) for number, sizes in enumerate(train, 1)]
    title = "client" if division.client_names else f"client (seed {_SEED})"
    yield _table(title, client_names(division), columns)
    sizes = class_sizes(rows, settings)
    yield _table("class", rows.class_names, list(zip(("train", "test"), sizes, strict=True)))
    warnings = [f"Warning: {flaw}" for flaw in flaws(folder, settings, _SEED)]
    if warnings:
        yield "\n".join(warnings)
    count_tasks(rows, settings)  # What a run would refuse comes last, after the counts behind it.
    if not warnings:
        yield "Nothing was found that would spoil a result."


def _table(title: str, names: Sequence[str], columns: Sequence[tuple[str, Indices]]) -> str:
    cells = [
        [printable(name), *(f"{sizes[row]:,}" for _, sizes in columns)]
        for row, name in enumerate(names[:_MOST_ROWS])
    ]
    headers, alignment = (
        [title, *(name for name, _ in columns)],
        ["left"] + ["right"] * len(columns),
    )
    table = tabulate(cells, headers, colalign=alignment, disable_numparse=True)
    return table + (f"\nand {len(names) - _MOST_ROWS:,} more" if len(names) > _MOST_ROWS else "")
