"""What `run` says of its time and its rows, and the order in which it starts them."""

import pytest
import torch
from torch import nn

import fclbench
from fclbench import Network, Strategy
from fclbench.backends.local import LocalExecutor
from fclbench.studies import estimate
from support.runs import TINY, make_job


class Slow(Strategy):
    passes = 4.0


def untrainable(classes, settings):
    return Network(nn.Flatten(), nn.Linear(192, classes)).requires_grad_(False)


@pytest.fixture
def run(tmp_path, capsys):
    def run(strategies, settings=None, **options):
        options = {"out": tmp_path, "workers": 1, "device": "cpu"} | options
        records = fclbench.run("digits", strategies, settings=TINY | (settings or {}), **options)
        return records, capsys.readouterr().err.splitlines()

    return run


def test_the_estimate_comes_first_and_counts_only_what_is_left(run, monkeypatch):
    monkeypatch.setattr(estimate, "seconds_per_image", lambda *_: 0.05)
    monkeypatch.setattr(estimate, "_SECONDS_PER_CALL", 1.0)
    (record,), said = run("fedavg")
    first, second, third = record.test_sizes
    learning, calls = 0.05 * 3 * 2 * 60, 3 * 2 * 3
    besides = 0.05 * 0.3 * (3 * first + 2 * second + third) + calls
    assert said[-2] == f"1 run to do: about {learning + besides:.0f} s, with 1 worker on cpu."
    _, said = run(["fedavg", Slow])
    assert said[-2] == f"1 run to do: about {4 * learning + besides:.0f} s, with 1 worker on cpu."
    assert run(["fedavg", Slow])[1][-1] == "2 of 2 runs are done already."


def test_a_row_is_shown_as_it_finishes_without_what_is_undefined(run):
    (record,), said = run("fedavg")
    for name in ("accuracy", "forgetting", "disparity"):
        assert f"{name} {100 * getattr(record.metrics, name):.1f}%" in said[-1]
    assert record.energy.disturbed or f"{record.metrics.kwh:.2e} kWh" in said[-1]
    assert "forgetting" not in run("fedavg", {"tasks": 1})[1][-1]


def test_several_workers_start_the_longest_first_and_records_keep_their_order(run, monkeypatch):
    started, execute = [], LocalExecutor.execute

    def noting(executor, jobs):
        started.extend(job.spec.strategy for job in jobs)
        return execute(executor, jobs)

    monkeypatch.setattr(LocalExecutor, "execute", noting)
    records, _ = run(["fedavg", Slow, "er-fl"], workers=2)
    assert started == ["Slow", "er-fl", "fedavg"]
    assert [record.strategy for record in records] == ["fedavg", "Slow", "er-fl"]


def test_timing_leaves_the_callers_random_state_alone(tmp_path):
    job = make_job("fedavg", tmp_path, model="cnn4", image_size=16)
    before = torch.get_rng_state()
    assert estimate.seconds_of([job], "cpu")[job.folder] > 0
    assert torch.equal(torch.get_rng_state(), before)


def test_a_network_that_cannot_be_timed_fails_its_run_and_not_the_command(run):
    (record,), said = run("fedavg", {"model": f"{__name__}:untrainable"})
    assert record.status == "failed"
    assert not any("to do" in line for line in said)
