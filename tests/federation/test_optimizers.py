from copy import deepcopy

import torch

from fclbench.federation.optimizers import PlainSGD
from support.clients import make_bench
from support.trials import identical


def test_plain_sgd_is_torchs_bit_for_bit():
    ours = make_bench().pristine.float()
    ours.body[0].requires_grad_(False)
    theirs, first = deepcopy(ours), deepcopy(ours.state_dict())
    batches = torch.randn(3, 4, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    for network, kind in (ours, PlainSGD), (theirs, torch.optim.SGD):
        optimizer = kind(network.parameters(), 0.1)
        for x in batches:
            optimizer.zero_grad()
            network(x).square().mean().backward()
            optimizer.step()
    assert identical(ours.state_dict(), theirs.state_dict())
    assert not torch.equal(ours.head.weight, first["head.weight"])


def test_a_step_without_any_gradient_changes_nothing():
    weight = torch.ones(2, requires_grad=True)
    PlainSGD([weight], 0.1).step()
    assert weight.tolist() == [1, 1]
