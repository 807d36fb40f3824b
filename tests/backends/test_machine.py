import subprocess
import sys

import pytest

from fclbench import InputError, Network, Settings, run
from fclbench.backends import machine
from fclbench.engine.probe import training_bytes

GB = 2**30


@pytest.mark.parametrize(
    ("cores", "threads", "free", "need", "workers"),
    [
        (16, 1, 64 * GB, 0, 16),
        (16, 4, 64 * GB, 0, 4),
        (2, 4, 64 * GB, 0, 1),
        (16, 1, 13 * GB, 2 * GB, 3),
        (16, 1, GB, 8 * GB, 1),
    ],
)
def test_workers_fit_the_cores_and_the_memory(cores, threads, free, need, workers, monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: cores)
    monkeypatch.setattr(machine, "free_memory", lambda: free)
    assert machine.default_workers("cpu", threads, need) == workers


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])
    (tmp_path / "memory.max").write_text("max\n")
    assert machine.free_memory() > 1_000
    (tmp_path / "memory.max").write_text("1000\n")
    assert machine.free_memory() == 1_000


def test_the_need_of_an_mlp_by_hand():
    weights, activations = 193 * 128 + 129 * 128 + 129 * 10, 192 + 128 + 128
    need = training_bytes(Settings(model="mlp", image_size=8, batch_size=50), classes=10)
    assert need == 4 * (10 * weights + 2 * 50 * activations)


def too_narrow(classes, settings):
    from torch import nn

    return Network(nn.Flatten(), nn.Linear(5, classes))


def test_a_model_that_cannot_take_the_data_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match=r"fails on inputs of shape \(3, 8, 8\)"):
        run("digits", "fedavg", settings={"model": f"{__name__}:too_narrow"}, out=tmp_path)


def test_runs_still_start_after_an_export(tmp_path):
    program = """
import torch, fclbench
network = torch.nn.Conv2d(3, 3, 3)
torch.export.export(network, (torch.ones(2, 3, 8, 8),))
network(torch.ones(2, 3, 8, 8)).sum().backward()
print(fclbench.run("digits", "fedavg", settings={"clients": 1, "rounds": 1}, workers=2)[0].status)
"""
    done = subprocess.run(
        [sys.executable], input=program, capture_output=True, text=True, cwd=tmp_path
    )
    assert done.stdout == "complete\n", done.stderr
