"""What a client does, on the small convolutional network at 32 pixels."""

import pytest
import torch

from fclbench import Client, Images
from fclbench.data.augment import crop_and_flip, normalise
from fclbench.engine.host import Host
from fclbench.federation.party import Moment
from fclbench.federation.scratch import tensors_of
from fclbench.federation.state import State
from fclbench.measure.scores import count_correct
from fclbench.toolbox import fisher
from support.runs import CPU, make_job

IMAGES = 128


def random_images(count=IMAGES):
    rng, rows = torch.Generator().manual_seed(0), torch.arange(count)
    pixels = torch.randint(256, (count, 32, 32, 3), dtype=torch.uint8, generator=rng)
    return Images(pixels=pixels, y=rows % 2, task=0 * rows, index=rows)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return Host(make_job("fedavg", out, model="cnn4", image_size=32, augment=True, batch_size=16))


@pytest.fixture
def fedavg(host):
    return host.job.strategy({}, State("client", lambda field: None, CPU))


@pytest.fixture
def new_client(host):
    """Every hook gets a new client, so making one is part of its cost."""
    weights, images = tensors_of(host.bench.pristine), random_images()

    def make(training=True):
        return Client(0, host.bench, Moment(0, 0, "fit"), lambda: weights, lambda: images, training)

    return make


def test_training_round(benchmark, fedavg, new_client):
    assert benchmark(lambda: fedavg.fit(new_client())).size == IMAGES


@pytest.mark.parametrize("form", ["exact", "batch"])
def test_fisher(benchmark, new_client, form):
    assert benchmark(lambda: fisher(new_client(), form))["head.weight"].any()


def test_scoring(benchmark, fedavg, new_client):
    tests = random_images()
    counts = benchmark(
        lambda: count_correct(fedavg, new_client(training=False), tests, tests.task, 10)
    )
    assert counts.class_sizes.sum() == IMAGES


def test_augmentation(benchmark):
    pixels, rng = random_images(64).pixels, torch.Generator().manual_seed(0)
    x = benchmark(lambda: normalise(crop_and_flip(pixels, rng), torch.float32))
    assert x.shape == (64, 3, 32, 32)
