"""The weights, images and clock that both sides of a Fisher comparison share."""

import time
from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.peers.drivers import cifar
from benchmarks.peers.drivers.jobs import FisherJob
from benchmarks.peers.drivers.protocol import Outcome
from fclbench import Network, Settings
from fclbench.engine.runtime import training_runtime
from fclbench.models.registry import build

CLASSES = 100


def settings_of(job: FisherJob) -> Settings:
    return Settings(
        setting="domain", model=job.model, image_size=job.image_size, batch_size=job.batch_size
    )


def network_of(job: FisherJob) -> Network:
    torch.manual_seed(0)
    return build(settings_of(job), CLASSES)


def images_of(job: FisherJob) -> tuple[Tensor, Tensor]:
    """N×S×S×3 bytes, and their classes."""
    pixels, labels = (torch.tensor(each[: job.images]) for each in cifar.load(job.arrays, "train"))
    resized = F.interpolate(pixels.permute(0, 3, 1, 2), job.image_size, mode="bilinear")
    return resized.permute(0, 2, 3, 1).contiguous(), labels


def timed(job: FisherJob, fisher_of_first: Callable[[int], Iterable[Tensor]]) -> Outcome:
    """Time the Fisher alone, on one thread and after a batch to warm up. A run takes many."""
    with training_runtime(1, "cpu"):
        fisher_of_first(min(job.batch_size, job.images))
        started = time.perf_counter()
        entries = fisher_of_first(job.images)
        seconds = time.perf_counter() - started
    return Outcome(job.images, trace=sum(each.sum().item() for each in entries), seconds=seconds)
