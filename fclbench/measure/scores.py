"""Scoring: clients count their correct answers, and the counts are divided last."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from fclbench.federation.client import Client
from fclbench.federation.images import Images
from fclbench.federation.strategy import Strategy


@torch.no_grad()
def count_correct(strategy: Strategy, client: Client, tests: Iterable[Images]) -> list[int] | None:
    """The correct answers on each task so far, or None if the model's scores are not numbers."""
    correct = torch.zeros(client.task + 1, dtype=torch.int64, device=client.device)
    broken = torch.tensor(False, device=client.device)
    for task, images in enumerate(tests):
        told = task if client.settings.setting == "task" else None
        for batch in client.scan(images):
            with client.autocast():
                scores = strategy.predict(client, batch.x, told)
            broken |= scores.isnan().any()
            correct[task] += (client.restrict(scores, task).argmax(1) == batch.y).sum()
    return None if broken else correct.tolist()


@dataclass(frozen=True)
class Scores:
    """Counts by task so far and by client."""

    correct: NDArray[np.int64]
    total: NDArray[np.int64]

    @property
    def overall(self) -> float:
        return float(self.correct.sum() / self.total.sum())

    @property
    def by_task(self) -> list[float | None]:
        return self._pooled(axis=1)

    @property
    def by_client(self) -> list[float | None]:
        return self._pooled(axis=0)

    def _pooled(self, axis: int) -> list[float | None]:
        counts = zip(self.correct.sum(axis).tolist(), self.total.sum(axis).tolist(), strict=True)
        return [correct / total if total else None for correct, total in counts]
