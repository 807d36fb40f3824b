"""All that a server knows of the data: names and counts, and no image."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from fclbench.data.collection import Collection
from fclbench.data.division import Division
from fclbench.data.table import Indices, Mask
from fclbench.results.record import Data

_MOST_CLIENTS_BY_CLASS = 100


@dataclass(frozen=True, eq=False)
class Census:
    data: Data
    classes: Mask
    """Tasks × classes: whether the class occurs in the task."""
    test_sizes: Indices
    """Tasks × clients."""
    partition: list[list[dict[int, int]]]
    """Training images by task, client and class, where that is known and small enough to show."""

    @classmethod
    def of(cls, collection: Collection, division: Division) -> Self:
        data = Data(
            name=collection.name,
            fingerprint=collection.fingerprint,
            images=len(collection),
            task_names=division.task_names,
            has_task_column=collection.task_names is not None,
            class_names=collection.class_names,
            client_names=division.client_names,
            train_sizes=division.train_sizes.sum(1).tolist(),
            client_sizes=division.train_sizes.tolist(),
        )
        return cls(data, division.classes, division.test_sizes, _partition(collection, division))


def _partition(collection: Collection, division: Division) -> list[list[dict[int, int]]]:
    tasks, clients = division.train_sizes.shape
    return [
        [
            Counter(sorted(collection.labels[division.train(task, k)].tolist()))
            for k in range(clients)
        ]
        for task in range(tasks if clients <= _MOST_CLIENTS_BY_CLASS else 0)
    ]
