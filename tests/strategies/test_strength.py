"""Switched off, every method is FedAvg bit for bit. Left at its own defaults, it is not."""

from functools import cache

import pytest

from fclbench.spec import hyper, plugins
from support.trials import BATCH_NORM, identical, run

OFF = {
    "fedcurv": {"strength": 0},
    "fedcurv-dr": {"strength": 0},
    "ewc-fl": {"strength": 0},
    "lwf-fl": {"strength": 0},
    "er-fl": {"strength": 0},
    "fedqcl": {"delta": 1e9, "normalise": True},
}
CASES = {
    "task": {"setting": "task", "participation": 0.67},
    "class": {"setting": "class", "clients": 2, "augment": True, **BATCH_NORM},
    # Under plain SGD the published strengths can diverge.
    "domain": {"setting": "domain", "optimizer": "adam", "lr": 0.01},
}


@cache
def final_weights(strategy, case, **own):
    return run(strategy, own, precision="float32", **CASES[case]).weights


def defaults(name):
    """The class's own, whatever the scenario sets."""
    point = plugins.find(plugins.STRATEGIES, "strategy", name)
    return hyper.resolve(plugins.load(point.value), name, {})


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("strategy", OFF)
def test_switched_off_it_is_fedavg(strategy, case):
    assert identical(final_weights(strategy, case, **OFF[strategy]), final_weights("fedavg", case))


@pytest.mark.parametrize("strategy", OFF)
def test_by_default_it_is_not(strategy):
    own = defaults(strategy)
    assert not identical(
        final_weights(strategy, "domain", **own), final_weights("fedavg", "domain")
    )


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("fedcurv-dr", {"strength": 200, "decay": 0.95, "interval": 2, "reverse_logits": True}),
        ("fedcurv-dr", {"anchor": "task", "count": "task", "fisher": "exact"}),
        ("fedcurv", {"decay": 0, "interval": 1, "reverse_logits": False, "anchor": "round"}),
        ("ewc-fl", {"strength": 100, "decay": 1, "fisher": "exact"}),
        ("lwf-fl", {"strength": 1, "temperature": 2}),
        ("er-fl", {"strength": 1}),
        ("fedqcl", {"v": 20, "delta": 1, "normalise": True}),
    ],
)
def test_the_defaults_are_the_published_ones(strategy, expected):
    assert {name: defaults(strategy)[name] for name in expected} == expected
