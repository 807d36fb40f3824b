import pytest
import torch
from torch import Tensor, nn

from fclbench import Strategy, Weights, central, hyper, local, shared
from fclbench.errors import StrategyError
from fclbench.federation.packing import Packed
from fclbench.federation.state import State
from support.trials import run

CPU = torch.device("cpu")


class Tally:
    """Any object with these two methods can be state."""

    def __init__(self):
        self.count = 0

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


class Probe(Strategy):
    strength: float = hyper(1.0)

    notes: list[int] = local()
    mean: Tensor = local()
    best: int | None = local()
    seen: list[int] = local([7])
    tally: Tally = local()
    critic: nn.Module = local(nn.Linear(1, 1))
    span: range = local()
    secret: int = central(3)
    prototypes: Weights = shared({"a": torch.zeros(2)})


def enter(side, stored=None):
    """The strategy as one hook sees it, and its state."""
    state = State(side, lambda field: (stored or {}).get(field.name), CPU)
    return Probe({"strength": 1.0}, state), state


def next_hook(state):
    stored = {k: Packed.from_bytes(v.to_bytes()) for k, v in state.packed("local").items()}
    return enter("client", stored)[0]


def test_state_starts_as_given_or_else_empty():
    probe, _ = enter("client")
    assert (probe.notes, probe.mean, probe.best, probe.seen) == ([], None, None, [7])


def test_one_clients_changes_do_not_reach_anothers_first_value():
    enter("client")[0].seen.append(8)
    assert enter("client")[0].seen == [7]


def test_a_type_without_an_empty_value_asks_for_one():
    with pytest.raises(StrategyError, match=r"`span` has no first value.*local\(None\)"):
        _ = enter("client")[0].span


def test_changes_in_place_and_objects_with_a_state_dict_reach_the_next_hook():
    probe, state = enter("client")
    probe.notes.append(1)
    probe.tally.count = 5
    nn.init.constant_(probe.critic.weight, 9)
    later = next_hook(state)
    assert (later.notes, later.tally.count, later.critic.weight.item()) == ([1], 5, 9)
    assert Probe.critic.initial().weight.item() != 9


def test_what_cannot_be_kept_is_refused_with_its_fields_name():
    probe, state = enter("client")
    probe.notes = [nn.ReLU()]
    with pytest.raises(StrategyError, match="In `notes`: A ReLU cannot be kept"):
        state.packed("local")


@pytest.mark.parametrize("name", ["typo", "strength"])
def test_only_declared_state_can_be_assigned(name):
    with pytest.raises(StrategyError, match=rf"`self.{name}` is not declared state.*local\(\)"):
        setattr(enter("client")[0], name, 2)


@pytest.mark.parametrize("value", [[], {}, torch.zeros(1), nn.ReLU()])
def test_a_mutable_class_attribute_is_refused(value):
    with pytest.raises(StrategyError, match=r"`Leaky.buffer` is not declared state"):
        type("Leaky", (Strategy,), {"buffer": value})


def test_a_constructor_is_refused():
    with pytest.raises(StrategyError, match="Built must not define __init__"):
        type("Built", (Strategy,), {"__init__": lambda self: None})


@pytest.mark.parametrize(
    ("side", "name", "message"),
    [
        ("client", "secret", r"`secret` is central, so clients cannot reach it.*shared\(\)"),
        ("server", "notes", r"`notes` is local, so the server cannot reach it.*server.ask"),
    ],
)
def test_the_other_sides_state_can_be_neither_read_nor_written(side, name, message):
    probe, _ = enter(side)
    with pytest.raises(StrategyError, match=message):
        getattr(probe, name)
    with pytest.raises(StrategyError, match=message):
        setattr(probe, name, 1)


def test_a_client_cannot_assign_shared_state():
    with pytest.raises(StrategyError, match="A client changed `prototypes`, which is shared"):
        enter("client")[0].prototypes = {}


class Vandal(Strategy):
    def consolidate(self, client):
        self.weights["head.bias"].zero_()


def test_a_client_that_changes_shared_state_in_place_stops_the_run():
    with pytest.raises(StrategyError, match="A client changed `weights`, which is shared"):
        run(Vandal)


class Grower(Strategy):
    own: Tensor = local(torch.empty(0))
    history: Tensor = central(torch.empty(0))
    published: Tensor = shared(torch.empty(0))

    def consolidate(self, client):
        self.own = torch.cat([self.own, torch.tensor([10 * client.id + len(self.published)])])

    def end_task(self, server):
        self.history = torch.cat([self.history, torch.tensor([server.task])])
        self.published = self.history


def test_shapes_may_grow_and_each_client_keeps_its_own():
    last = run(Grower, rounds=1).calls("consolidate", task=2)
    assert [call.local["own"].tolist() for call in last] == [[0, 1, 2], [10, 11, 12], [20, 21, 22]]
    assert last[0].shared["published"].tolist() == [0, 1]
    assert "history" not in last[0].shared
