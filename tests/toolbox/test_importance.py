from copy import deepcopy

import pytest
import torch

from fclbench.data.augment import normalise
from fclbench.toolbox import add_penalty_gradient, fisher
from support.clients import make_bench, make_client
from support.trials import assert_same, identical, looped_fisher

CHOICES_IN_TASK_1 = {"task": [2, 3], "class": [0, 1, 2, 3], "domain": [0, 1, 2, 3, 4, 5]}


def by_loop(client, **options):
    x, choices = normalise(client.data.pixels, torch.float64), CHOICES_IN_TASK_1
    network = deepcopy(client.model).eval()
    return looped_fisher(network, x, client.data.y, choices[client.settings.setting], **options)


@pytest.mark.parametrize("reverse_logits", [False, True])
@pytest.mark.parametrize("setting", CHOICES_IN_TASK_1)
@pytest.mark.parametrize("model", ["mlp", "cnn4"])
def test_the_fisher_is_a_loop_over_single_unaugmented_images(model, setting, reverse_logits):
    client = make_client(make_bench(model=model, setting=setting, augment=True), task=1, count=5)
    expected = by_loop(client, sign=-1 if reverse_logits else 1)
    assert_same(fisher(client, reverse_logits=reverse_logits), expected)


def test_the_batch_form_squares_each_batchs_mean_gradient():
    client = make_client(make_bench(batch_size=4), task=1, count=10)
    assert_same(fisher(client, "batch"), by_loop(client, batch_size=4))


def test_reversed_logits_keep_the_fisher_large_where_the_model_is_confident():
    client = make_client(make_bench(), count=1)
    client.model.head.bias.data[0] = 30
    assert fisher(client)["head.bias"][0] == pytest.approx(0, abs=1e-12)
    assert fisher(client, reverse_logits=True)["head.bias"][0] == pytest.approx(1)


def test_the_fisher_leaves_the_model_as_it_was():
    client = make_client(make_bench())
    before = client.weights()
    fisher(client)
    assert identical(client.weights(), before)
    assert all(module.training for module in client.model.modules())
    assert all(parameter.grad is None for parameter in client.model.parameters())


def random_like(parameters, seed):
    rng = torch.Generator().manual_seed(seed)
    return {k: torch.rand(v.shape, generator=rng, dtype=v.dtype) for k, v in parameters.items()}


@pytest.mark.parametrize("is_weighted", [True, False])
def test_the_penaltys_gradient_is_autograds(is_weighted):
    client = make_client(make_bench())
    weights = dict(client.model.named_parameters())
    anchor, importance = random_like(weights, 0), random_like(weights, 1) if is_weighted else None
    squares = {name: (weights[name] - anchor[name]) ** 2 for name in weights}
    penalty = sum((squares[k] * (importance[k] if is_weighted else 1)).sum() for k in weights)
    # The head takes no part in this loss, so it starts without a gradient.
    loss = client.model.features(client.draw(client.data).x).square().mean()
    expected = torch.autograd.grad(loss + 7 / 2 * penalty, [*weights.values()], retain_graph=True)

    loss.backward()
    add_penalty_gradient(client, 7, anchor, importance)
    assert_same({k: v.grad for k, v in weights.items()}, zip(weights, expected, strict=True))


def test_frozen_weights_get_no_penalty():
    client = make_client(make_bench())
    client.model.body.requires_grad_(False)
    add_penalty_gradient(client, 1, random_like(dict(client.model.named_parameters()), 0))
    moved = [name for name, each in client.model.named_parameters() if each.grad is not None]
    assert moved == ["head.weight", "head.bias"]
