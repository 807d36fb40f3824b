import random
from collections import Counter, defaultdict, deque
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from fclbench import Network
from fclbench.errors import StrategyError
from fclbench.federation.packing import Packed
from support.runs import CPU

pytest.importorskip("avalanche")

from avalanche.training.utils import ParamData

from fclbench.toolbox.avalanche import plugins
from fclbench.toolbox.avalanche.model import Model
from fclbench.toolbox.avalanche.snapshot import Snapshots


class Helper:
    def __init__(self):
        self.seen = defaultdict(lambda: [0])


class Plugin(plugins.SupervisedPlugin):
    def __init__(self, model):
        self.head = model.network.head
        self.helper = Helper()
        self.projector = nn.Linear(2, 2)
        self.scale = nn.Parameter(torch.ones(1))
        self.activation = torch.tanh


def fresh():
    model = Model(Network(nn.Linear(2, 2), nn.Linear(2, 3)))
    plugin = Plugin(model)
    return plugin, model, Snapshots([plugin], model)


def carried(snapshots):
    """Another process's plugin and model, after the state has travelled there as bytes."""
    plugin, model, theirs = fresh()
    theirs.restore(Packed.from_bytes(Packed.of(snapshots.take()).to_bytes()).copy(CPU))
    return plugin, model


@pytest.mark.parametrize(
    "value",
    [
        {1: ("given", 0, None), "b": [1.5, None, True]},
        {"x", "y"},
        frozenset({1}),
        Counter("aab"),
        defaultdict(set, {0: {1}}),
        deque([1, 2], maxlen=2),
        torch.Size([2, 3]),
        torch.arange(3),
        np.arange(3.0),
        CPU,
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_as_it_was(value):
    plugin, _, snapshots = fresh()
    plugin.value = value
    restored = carried(snapshots)[0].value
    assert type(restored) is type(value)
    assert restored == value if isinstance(value, set) else repr(restored) == repr(value)


def test_what_the_constructor_made_gets_its_state_back():
    plugin, _, snapshots = fresh()
    plugin.helper.seen["a"].append(1)
    plugin.scale.data += 1
    del plugin.activation
    restored, _ = carried(snapshots)
    assert (restored.helper.seen["a"], restored.helper.seen["new"]) == ([0, 1], [0])
    assert torch.equal(restored.projector.weight, plugin.projector.weight)
    assert (restored.scale.item(), restored.scale.requires_grad) == (2, True)
    assert not hasattr(restored, "activation")


def test_what_was_shared_is_still_shared():
    plugin, _, snapshots = fresh()
    plugin.first = plugin.second = {"w": ParamData("w", init_tensor=torch.ones(2))}
    plugin.third = [plugin.first["w"].data, plugin]
    restored, _ = carried(snapshots)
    assert restored.first is restored.second
    assert restored.third[0] is restored.first["w"].data
    assert restored.third[1] is restored


def test_a_copy_of_the_model_is_kept_but_the_model_itself_is_not():
    plugin, model, snapshots = fresh()
    plugin.teacher = deepcopy(model).eval().requires_grad_(False)
    restored, new_model = carried(snapshots)
    x = torch.ones(4, 2)
    assert torch.equal(restored.teacher(x), model(x))
    assert not restored.teacher.training
    assert not restored.teacher(x).requires_grad
    assert restored.head is new_model.network.head
    assert not torch.equal(restored.head.weight, plugin.head.weight)


@pytest.mark.parametrize("value", [Helper(), nn.Linear(1, 1), random.Random(0), iter([]), len])
def test_other_state_is_refused_by_its_path(value):
    plugin, _, snapshots = fresh()
    plugin.helper.seen["a"].append(value)
    with pytest.raises(StrategyError, match=r"`Plugin.helper.seen\['a'\]\[1\]` holds a"):
        snapshots.take()
