"""A client's share of a task, as an Avalanche data set."""

from avalanche.benchmarks.utils import AvalancheDataset, DataAttribute
from avalanche.benchmarks.utils.classification_dataset import (
    TaskAwareSupervisedClassificationDataset,
)
from torch import Tensor
from torch.utils.data import Dataset

from fclbench.federation.client import Client

TASK_LABEL = 0
"""Avalanche's task labels choose among heads, and our networks have one."""


def dataset_of(client: Client) -> AvalancheDataset:
    """Items are (x, y, task label), unaugmented and in order."""
    labels = client.data.y.tolist()
    attributes = [
        DataAttribute(labels, "targets"),
        DataAttribute([TASK_LABEL] * len(labels), "targets_task_labels", use_in_getitem=True),
    ]
    return TaskAwareSupervisedClassificationDataset(
        [_Normalised(client)], data_attributes=attributes
    )


class _Normalised(Dataset[tuple[Tensor, int]]):
    """One image at a time, since a whole task as floats may not fit in memory."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def __len__(self) -> int:
        return len(self._client.data)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        (batch,) = self._client.scan(self._client.data[row : row + 1])
        return batch.x[0], int(batch.y)
