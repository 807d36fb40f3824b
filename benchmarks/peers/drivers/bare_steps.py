"""A run's forward, backward and optimiser steps alone, on inputs that are ready beforehand."""

import time
from pathlib import Path

import torch
import torch.nn.functional as F

from benchmarks.peers.drivers.jobs import StepsJob
from benchmarks.peers.drivers.protocol import Outcome, serve
from fclbench import Record, Settings
from fclbench.engine.runtime import training_runtime
from fclbench.federation.optimizers import make_optimizer
from fclbench.models.registry import build


def run(job: StepsJob) -> list[Outcome]:
    record = Record.model_validate_json(Path(job.record).read_text())
    own = {key: value for key, value in record.settings.items() if key in Settings.model_fields}
    settings, classes = Settings.model_validate(own), len(record.data.class_names)
    model = build(settings, classes)
    optimizer = make_optimizer(model.parameters(), settings)
    side = settings.image_size
    x = torch.randn(settings.batch_size, side, side, 3).permute(0, 3, 1, 2)
    # New labels for each step, since a batch that is learnt by heart gives slow, denormal numbers.
    labels = [torch.randint(classes, (size,)) for size in batch_sizes(record, settings)]

    def step(y: torch.Tensor) -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(x[: len(y)]), y).backward()
        optimizer.step()

    with training_runtime(settings.threads, "cpu"):
        step(labels[0])
        started = time.process_time()
        for y in labels:
            step(y)
        return [Outcome(sum(map(len, labels)), seconds=time.process_time() - started)]


def batch_sizes(record: Record, settings: Settings) -> list[int]:
    """The size of every step's batch, in the run's order."""
    sizes = []
    for entry in record.rounds:
        for client in entry.losses:
            full, rest = divmod(record.data.client_sizes[entry.task][client], settings.batch_size)
            sizes += ([settings.batch_size] * full + [rest] * bool(rest)) * settings.epochs
    return sizes


if __name__ == "__main__":
    serve(StepsJob, run)
