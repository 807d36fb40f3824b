"""Nothing that one hook does to a borrowed network reaches the next."""

import pytest
import torch
from torch import nn

from fclbench.federation.scratch import tensors_of
from support.clients import make_bench, make_client
from support.trials import identical

MEDDLING = {
    "weights": lambda net: net.head.bias.data.add_(1),
    "statistics": lambda net: net.body[2].running_mean.add_(1),
    "mode": lambda net: net.body[2].eval(),
    "freezing": lambda net: net.body.requires_grad_(False),
    "layer": lambda net: setattr(net, "head", nn.Linear(128, 7).double()),
    "parameter": lambda net: setattr(net.head, "bias", nn.Parameter(torch.ones(6).double())),
    "attribute": lambda net: setattr(net.body[2], "momentum", 0.0),
    "forward": lambda net: setattr(net.body[3], "forward", torch.tanh),
    "forward hook": lambda net: net.head.register_forward_hook(lambda _, x, out: 2 * out),
    "backward hook": lambda net: net.head.register_full_backward_pre_hook(lambda _, g: (2 * g[0],)),
    "gradient hook": lambda net: net.head.weight.register_hook(torch.zeros_like),
    "late hook": lambda net: net.head.bias.register_post_accumulate_grad_hook(zero_gradient),
}


def zero_gradient(parameter):
    parameter.grad.zero_()


def one_step(client):
    client.losses(client.draw(client.data)).mean().backward()
    parameters = client.model.named_parameters()
    return client.weights() | {f"{name}.grad": each.grad.clone() for name, each in parameters}


@pytest.mark.parametrize("meddling", MEDDLING)
def test_the_next_hook_gets_a_clean_network(meddling):
    bench = make_bench()
    meddler = make_client(bench)
    clean = one_step(meddler)
    MEDDLING[meddling](meddler.model)
    assert identical(one_step(make_client(bench)), clean)


def test_after_ordinary_use_the_network_is_not_built_again():
    bench = make_bench()
    first = make_client(bench)
    one_step(first)
    first.model.eval()
    second = make_client(bench)
    assert second.model is first.model
    assert second.images_trained == 0


def test_frozen_networks_are_apart_from_the_model_and_from_each_other():
    client = make_client(make_bench())
    own = client.weights()
    teachers = [{name: each + shift for name, each in own.items()} for shift in (1, 2)]
    networks = [client.frozen(weights) for weights in teachers]
    assert identical(client.weights(), own)
    for network, weights in zip(networks, teachers, strict=True):
        assert client.frozen(weights) is network
        assert identical(tensors_of(network), weights)
        assert not any(module.training for module in network.modules())
        assert not network(client.draw(client.data).x).requires_grad
