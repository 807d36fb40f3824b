"""What is done to weights between rounds, at the size of ResNet-18."""

import pytest

from fclbench import Settings
from fclbench.federation.packing import Packed
from fclbench.federation.weights import WeightedMean
from fclbench.models import registry
from support.runs import CPU


@pytest.fixture(scope="module")
def weights():
    settings = registry.resolve(Settings(model="resnet18", pretrained=False))
    return dict(registry.build(settings, 100).state_dict())


def test_aggregation(benchmark, weights):
    def average_five_clients():
        mean = WeightedMean()
        for size in range(1, 6):
            mean.add(weights, size)
        return mean.value

    assert benchmark(average_five_clients).keys() == weights.keys()


def test_packing(benchmark, weights):
    assert benchmark(lambda: Packed.of(weights).copy(CPU)).keys() == weights.keys()


def test_digest(benchmark, weights):
    assert benchmark(lambda: Packed.of(weights).digest) == Packed.of(weights).digest


def test_serialisation(benchmark, weights):
    packed = Packed.of(weights)
    assert benchmark(lambda: Packed.from_bytes(packed.to_bytes())).digest == packed.digest
