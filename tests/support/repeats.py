"""Runs whose every setting is fixed here, and the part of a record that must repeat exactly."""

from dataclasses import dataclass

import pytest
import torch
from torch import nn

from fclbench import Network
from fclbench.backends.transports import LocalTransport
from fclbench.engine.loop import train
from support.runs import Alone, make_job

PLAIN = {
    "setting": "class",
    "tasks": 3,
    "rounds": 2,
    "clients": 3,
    "alpha": 1.0,
    "participation": 1.0,
    "model": "mlp",
    "image_size": 8,
    "optimizer": "sgd",
    "lr": 0.03,
    "batch_size": 16,
    "epochs": 1,
    "augment": False,
    "memory": 12,
    "max_train": 60,
    "eval_every": 0,
}
NOISY = PLAIN | {
    "model": "support.repeats:noisy_network",
    "optimizer": "adam",
    "lr": 0.01,
    "augment": True,
    "clients": 4,
    "participation": 0.75,
}
"""Every source of randomness and of hidden state, at once."""

# Strong enough to act, and too weak to diverge.
_OWN = {
    "fedcurv": {"strength": 0.5},
    "fedcurv-dr": {"strength": 0.5, "interval": 2},
    "ewc-fl": {"strength": 0.5},
    "lwf-fl": {"strength": 1.0},
    "er-fl": {"strength": 1.0},
    "fedqcl": {"v": 5.0, "delta": 0.01},
}

forks = pytest.mark.skipif(
    torch.accelerator.is_available(), reason="its workers must be forks, to inherit a simulation"
)


def noisy_network(classes, settings):
    layers = [nn.Conv2d(3, 4, 3, stride=2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()]
    return Network(nn.Sequential(*layers, nn.Dropout(0.2)), nn.Linear(36, classes))


def own_settings(*strategies):
    return {f"{name}.{k}": v for name in strategies for k, v in _OWN.get(name, {}).items()}


def job_of(strategy, out, **settings):
    return make_job(strategy, out, **PLAIN | own_settings(strategy) | settings)


def train_alone(job, workers=1, transport=LocalTransport):
    return train(job, transport, Alone(workers))


def outcome(record):
    """All that a run found, without what it cost in time and energy."""
    costs = {"seconds", "cpu_seconds", "kwh", "co2_kg"}
    left_out = dict.fromkeys(["finished", "energy", "environment", "carried"], True) | {
        "metrics": costs
    }
    assert record.status == "complete", record.error
    return record.model_dump(exclude=left_out)


def hashes(record):
    assert record.status == "complete", record.error
    return record.model_sha256, record.state_sha256


@dataclass
class Interrupting(Alone):
    """Presses Ctrl-C in a round, once it has been learnt and before it is saved."""

    round: int = 1

    def check_in(self, rounds_done, is_learning):
        if rounds_done == self.round and not is_learning:
            raise KeyboardInterrupt
        return super().check_in(rounds_done, is_learning)


def interrupt(job, round):
    with pytest.raises(KeyboardInterrupt):
        train(job, LocalTransport, Interrupting(round=round))
