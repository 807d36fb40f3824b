"""Clients made by hand, outside any run."""

import torch

from fclbench import Client, Images, Settings
from fclbench.federation.party import Moment, Workbench
from fclbench.federation.scratch import tensors_of
from fclbench.models.registry import build

TASK_CLASSES = ([0, 1], [2, 3], [4, 5])


def make_images(count, task=0, side=16):
    """Noise, in the task's two classes by turns. No two tasks share an index."""
    rng, numbers = torch.Generator().manual_seed(task), torch.arange(count)
    return Images(
        pixels=torch.randint(256, (count, side, side, 3), dtype=torch.uint8, generator=rng),
        y=2 * task + numbers % 2,
        task=torch.full((count,), task),
        index=1_000 * task + numbers,
    )


def make_bench(seed=0, **settings):
    """By default with a float64 `cnn4` whose batch-norm statistics have moved."""
    defaults = {"model": "cnn4", "image_size": 16, "batch_size": 4, "setting": "class"}
    settings = Settings(**defaults | settings)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = build(settings, 6).double()
        network(torch.randn(4, 3, settings.image_size, settings.image_size).double())
    task_classes = torch.eye(3, dtype=torch.bool).repeat_interleave(2, dim=1)
    return Workbench(settings, seed, torch.device("cpu"), task_classes, network)


def make_client(bench, task=0, count=10, number=0, round=0, hook="fit", repeat=0):
    return Client(
        number,
        bench,
        Moment(task, round, hook, repeat),
        lambda: tensors_of(bench.pristine),
        lambda: make_images(count, task, bench.settings.image_size),
    )
