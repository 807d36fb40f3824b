"""What every network does, whatever its body."""

import copy

import pytest
import torch
from torch import nn

from fclbench.models.network import Network


def network(**norm: bool) -> Network:
    body = nn.Sequential(nn.Flatten(), nn.Linear(12, 5), nn.BatchNorm1d(5, **norm))
    return Network(body, nn.Linear(5, 3))


def images(count: int) -> torch.Tensor:
    return torch.randn(count, 3, 2, 2)


def test_the_logits_are_the_head_of_the_features():
    model, x = network(), images(4)
    assert torch.equal(model(x), model.head(model.features(x)))


def test_only_images_in_a_training_pass_are_counted():
    model = network()
    model(images(4))
    model.features(images(1))
    with torch.no_grad():
        model(images(8))
    model.eval()(images(16))
    assert model.images_trained == 5


def test_one_image_trains_on_the_running_statistics_and_leaves_them():
    model, x = network(), images(1)
    model(images(8))
    before = copy.deepcopy(model).eval()
    logits = model(x)
    logits.sum().backward()
    assert torch.equal(logits, before(x))
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert model.body[1].weight.grad.any()
    assert all(layer.training for layer in model.modules())


def test_one_image_does_not_wake_a_frozen_batch_norm():
    model = network()
    model.body[2].eval()
    model(images(1))
    assert not model.body[2].training


@pytest.mark.parametrize("training", [True, False])
def test_one_image_passes_a_batch_norm_without_running_statistics(training):
    model = network(track_running_stats=False).train(training)
    torch.testing.assert_close(model.features(images(1)), torch.zeros(1, 5), atol=1e-4, rtol=0)
