"""What runs are charged, on a simulated machine whose true consumption is known."""

import multiprocessing
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fclbench import Strategy
from fclbench.backends import attempt
from fclbench.engine.loop import train
from fclbench.measure import energy
from fclbench.measure.energy import Charge, EnergySplit, total
from fclbench.measure.meter import JOULES_PER_KWH, Hardware
from fclbench.results.store import read_result
from support.commands import eventually
from support.repeats import forks, job_of
from support.simulation import METERED, UNMETERED, WATTS, Machine, Working, joules

LEARNING = WATTS * 3 * 2 * 60
"""The joules of three tasks of two rounds over 60 images."""


class Dial:
    def __init__(self):
        self.joules, self.is_disturbed = 0.0, False

    def read(self):
        reading, self.joules = self.joules, 0.0
        return reading

    def was_disturbed(self):
        return self.is_disturbed


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 8), st.floats(0, 1e6))))
def test_every_joule_goes_to_exactly_one_run(switches):
    dial = Dial()
    split, charged = EnergySplit(dial), Charge()
    for run, workers, used in switches:
        charged += split.switch(run, workers, is_learning=True)
        dial.joules += used
    charged = sum(map(split.close, "abc"), charged)
    assert charged.joules == pytest.approx(sum(used for *_, used in switches))


def test_a_reading_is_split_by_workers_and_a_scoring_runs_share_is_nobodys():
    dial = Dial()
    split = EnergySplit(dial)
    dial.joules = 1_000  # Used before any run began.
    split.switch("three", 3, is_learning=True)
    split.switch("one", 1, is_learning=True)
    split.switch("scoring", 2, is_learning=False)
    dial.joules = 60
    assert [split.close(run) for run in ("three", "one", "scoring")] == [
        Charge(30, shared=True),
        Charge(10, shared=True),
        Charge(0),
    ]


def test_a_disturbance_that_is_noticed_while_scoring_counts():
    dial = Dial()
    split = EnergySplit(dial)
    split.switch("run", 1, is_learning=False)
    dial.is_disturbed = True
    assert split.close("run").disturbed


def test_the_meter_is_read_during_a_long_round(tmp_path, monkeypatch):
    read_meanwhile = threading.Event()

    class Slow(Strategy):
        def begin_task(self, server):
            read_meanwhile.clear()
            assert read_meanwhile.wait(60)

    job, machine = job_of(Slow, tmp_path, tasks=1), Machine(monkeypatch)
    machine.read = lambda: read_meanwhile.set() or 0.0
    monkeypatch.setattr(energy, "_SECONDS_BETWEEN_POLLS", 0.001)
    (record,) = machine.execute([job])
    assert record.status == "complete", record.error


@pytest.mark.parametrize(("hardware", "source"), [(METERED, "measured"), (UNMETERED, "modelled")])
def test_a_run_pays_for_its_learning_alone(hardware, source, tmp_path, monkeypatch):
    changes = [{}, {"eval_every": 1}, {"epochs": 2}, {"rounds": 4}]
    jobs = [job_of(Working, tmp_path, **change) for change in changes]
    machine = Machine(monkeypatch)
    records = machine.execute(jobs, hardware)
    assert list(map(joules, records)) == pytest.approx([LEARNING * n for n in (1, 1, 2, 2)])
    assert machine.joules > 6 * LEARNING
    assert {(each.energy.source, each.energy.disturbed) for each in records} == {(source, False)}
    assert records[0].metrics.co2_kg == records[0].metrics.kwh * hardware.co2_kg_per_kwh


def test_the_servers_own_work_is_charged_once(tmp_path, monkeypatch):
    class Busy(Working):
        def aggregate(self, server, updates):
            super().aggregate(server, (self.machine.work(each.size) or each for each in updates))

    job = job_of(Busy, tmp_path)
    (record,) = Machine(monkeypatch).execute([job], UNMETERED)
    assert joules(record) == pytest.approx(2 * LEARNING)


@forks
def test_a_modelled_figure_is_the_same_alone_with_workers_and_beside_others(tmp_path, monkeypatch):
    alone, spread, beside = (job_of(Working, tmp_path / name) for name in "abc")
    other = job_of(Working, tmp_path, epochs=3)
    machine = Machine(monkeypatch)
    records = [
        machine.execute(jobs, UNMETERED, workers)[0]
        for jobs, workers in [([alone], 1), ([spread], 2), ([beside, other], 2)]
    ]
    assert list(map(joules, records)) == pytest.approx([LEARNING] * 3)
    assert len({record.metrics.cpu_seconds for record in records}) == 1


@forks
def test_runs_side_by_side_add_up_to_the_meters_total(tmp_path, monkeypatch):
    class SideBySide(Strategy):
        """Uses energy only while both runs are learning, so none of it is scoring's share."""

        def round(self, server):
            Working.barrier.wait(60)
            Working.machine.work(5)
            Working.barrier.wait(60)

    jobs = [job_of(SideBySide, tmp_path, seed=seed) for seed in (0, 1)]
    machine = Machine(monkeypatch)
    monkeypatch.setattr(Working, "barrier", multiprocessing.Barrier(2), raising=False)
    records = machine.execute(jobs, workers=2)
    assert sum(map(joules, records)) == pytest.approx(machine.joules)
    assert machine.joules == 2 * 6 * 5 * WATTS
    assert [record.energy.source for record in records] == ["shared", "shared"]


@forks
def test_a_run_beside_one_that_is_setting_up_is_not_alone(tmp_path, monkeypatch):
    quick, late = (job_of(Working, tmp_path, seed=seed) for seed in (0, 1))
    machine = Machine(monkeypatch)

    def train_in_turn(job, *arguments):
        if job is late:
            eventually(lambda: read_result(quick.folder))
        return train(job, *arguments)

    monkeypatch.setattr(attempt, "train", train_in_turn)
    assert machine.execute([quick, late], workers=2)[0].energy.source == "shared"


def test_a_disturbance_marks_only_the_run_that_it_met(tmp_path, monkeypatch):
    jobs = [job_of(Working, tmp_path, seed=seed) for seed in range(3)]
    machine = Machine(monkeypatch)

    def disturb(job, rounds_done):
        machine.is_disturbed = (job.spec.seed, rounds_done) == (1, 2)

    records = machine.execute(jobs, on_progress=disturb)
    assert [record.energy.disturbed for record in records] == [False, True, False]


def test_a_metered_gpu_is_added_to_a_modelled_processor():
    hardware = Hardware("both", 4.0, 0.5, is_metered=True)
    kwh, how = total(hardware, Charge(100.0), cpu_seconds=10.0)
    assert kwh * JOULES_PER_KWH == pytest.approx(140)
    assert (how.source, how.joules_per_cpu_second) == ("measured", 4.0)
