"""Scoring: clients count their correct answers, and the counts are divided last."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fclbench.federation.client import Client
from fclbench.federation.images import Images
from fclbench.federation.packing import Struct
from fclbench.federation.strategy import Strategy


class Counts(Struct):
    """One client's correct answers."""

    by_task: list[int]
    by_class: Tensor
    class_sizes: Tensor


@torch.no_grad()
def count_correct(
    strategy: Strategy, client: Client, tests: Iterable[Images], classes: int
) -> Counts | None:
    """Score a client on each task so far. None means that the model's scores are not numbers."""
    by_task = torch.zeros(client.task + 1, dtype=torch.int64, device=client.device)
    by_class, sizes = torch.zeros(2, classes, dtype=torch.int64, device=client.device)
    broken = torch.tensor(False, device=client.device)
    for task, images in enumerate(tests):
        told = task if client.settings.setting == "task" else None
        for batch in client.scan(images):
            with client.autocast():
                scores = strategy.predict(client, batch.x, told)
            broken |= scores.isnan().any()
            is_correct = (client.restrict(scores, task).argmax(1) == batch.y).long()
            by_task[task] += is_correct.sum()
            by_class.index_add_(0, batch.y, is_correct)
            sizes.index_add_(0, batch.y, torch.ones_like(is_correct))
    return None if broken else Counts(by_task.tolist(), by_class, sizes)


class Scores:
    """All clients' counts, given their numbers of test images in each task so far."""

    def __init__(self, sizes: NDArray[np.int64], classes: int) -> None:
        self._correct, self._sizes = np.zeros_like(sizes), sizes
        self._class_correct, self._class_sizes = np.zeros((2, classes), np.int64)

    def add(self, client: int, counts: Counts) -> None:
        self._correct[:, client] = counts.by_task
        self._class_correct += counts.by_class.cpu().numpy()
        self._class_sizes += counts.class_sizes.cpu().numpy()

    @property
    def overall(self) -> float:
        return float(self._correct.sum() / self._sizes.sum())

    @property
    def by_task(self) -> list[float | None]:
        return _shares(self._correct.sum(1), self._sizes.sum(1))

    @property
    def by_client(self) -> list[float | None]:
        return _shares(self._correct.sum(0), self._sizes.sum(0))

    @property
    def by_class(self) -> list[float | None]:
        return _shares(self._class_correct, self._class_sizes)


def _shares(correct: NDArray[np.int64], sizes: NDArray[np.int64]) -> list[float | None]:
    pairs = zip(correct.tolist(), sizes.tolist(), strict=True)
    return [count / size if size else None for count, size in pairs]
