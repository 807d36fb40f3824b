"""The network, loss and score that all peers share."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.peers.drivers.jobs import TASK_CLASSES, TASKS

Batches = Iterable[tuple[Tensor, Tensor]]


def cnn4() -> nn.Sequential:
    layers: list[nn.Module] = []
    for narrow, wide in pairwise((3, 16, 32, 64, 128)):
        convolution = nn.Conv2d(narrow, wide, 3, padding=1, bias=False)
        layers += [convolution, nn.MaxPool2d(2), nn.BatchNorm2d(wide), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, TASKS * TASK_CLASSES))


def task_loss(logits: Tensor, labels: Tensor, task: int) -> Tensor:
    return F.cross_entropy(_head(logits, task), labels % TASK_CLASSES)


@torch.inference_mode()
def score(model: nn.Module, last_task: int, test_batches: Callable[[int], Batches]) -> float:
    """The mean accuracy over the tasks so far, whose test sets are of one size."""
    model.eval()
    accuracies = []
    for task in range(last_task + 1):
        hits = [_head(model(x), task).argmax(1) == y % TASK_CLASSES for x, y in test_batches(task)]
        accuracies.append(torch.cat(hits).float().mean().item())
    model.train()
    return fmean(accuracies)


def _head(logits: Tensor, task: int) -> Tensor:
    return logits.narrow(1, task * TASK_CLASSES, TASK_CLASSES)
