"""Whole commands that are interrupted, killed, starved of disk, or run twice at once."""

import os
import resource
import signal
from functools import partial

import pytest

from fclbench.results.store import find_records
from support.commands import Command, eventually, has_ended
from support.repeats import PLAIN, forks, job_of, outcome, train_alone

# FedQCL, whose first client notes each round in `played`. In the second task it takes the file
# `trap` if there is one, leaves its own and its parent's ids in `caught`, and waits on that.
STRATEGY = """
import os
import time
from pathlib import Path

from fclbench.strategies.fedqcl import FedQCL


class Trapped(FedQCL):
    def fit(self, client):
        if client.id == 0:
            with open(os.environ["PLAYED"], "a") as file:
                print(client.seed_for("name"), file=file)
        trap = Path(os.environ["TRAP"])
        if (client.id, client.task) == (0, 1) and trap.exists():
            trap.write_text(f"{os.getpid()} {os.getppid()}")
            caught = trap.rename(trap.with_name("caught"))
            while caught.exists():
                time.sleep(0.01)
        return super().fit(client)
"""


class Stage:
    def __init__(self, folder):
        self.folder, self.out, self.file = folder, folder / "out", folder / "trapped.py"
        self.file.write_text(STRATEGY)
        self._commands = 0

    def start(self, *arguments, strategy=None, **options):
        self._commands += 1
        log = self.folder / f"log{self._commands}"
        choice = ("--strategy", strategy or self.file, "--out", self.out)
        return Command(log, PLAIN, *choice, *arguments, **options)

    def finish(self, *arguments, exit_code=0, **options):
        with self.start(*arguments, **options) as command:
            assert command.wait() == exit_code, command.output
        assert "Traceback" not in command.output
        return command.output

    def set_trap(self):
        (self.folder / "trap").touch()

    def caught(self):
        eventually((self.folder / "caught").exists)
        return list(map(int, (self.folder / "caught").read_text().split()))

    def results(self):
        assert not list(self.out.rglob("checkpoint"))
        return list(map(outcome, find_records([self.out])))

    def reference(self, seed=0):
        return outcome(train_alone(job_of(self.file, self.folder / "reference", seed=seed)))


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAP", str(tmp_path / "trap"))
    monkeypatch.setenv("PLAYED", str(tmp_path / "played"))
    return Stage(tmp_path)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("is_polite", [True, False], ids=["Ctrl-C", "SIGKILL"])
def test_a_stopped_command_leaves_no_process_and_resumes(stage, workers, is_polite):
    stage.set_trap()
    with stage.start("--workers", workers) as command:
        stage.caught()
        descendants = command.descendants()
        assert len(descendants) >= 3 * (workers - 1)
        if is_polite:
            command.press_ctrl_c()
        else:
            os.kill(command.pid, signal.SIGKILL)
        assert command.wait() == (130 if is_polite else -signal.SIGKILL)
    eventually(lambda: all(map(has_ended, descendants)))
    assert "Traceback" not in command.output
    assert not list(stage.out.rglob("record.json"))

    assert "resuming after round" in stage.finish("--workers", 3 - workers)
    assert stage.results() == [stage.reference()]


@pytest.mark.parametrize("victim", [0, 1], ids=["a client's process", "the run's process"])
def test_a_command_outlives_a_dead_worker(stage, victim):
    stage.set_trap()
    with stage.start("--workers", 2) as command:
        pid, descendants = stage.caught()[victim], command.descendants()
        next(each for each in descendants if each.pid == pid).kill()
        assert command.wait() == 0, command.output
    eventually(lambda: all(map(has_ended, descendants)))
    assert stage.results() == [stage.reference()]


@pytest.mark.parametrize("workers", [1, 2])
def test_two_commands_at_once_do_no_run_twice(stage, workers):
    stage.set_trap()
    with stage.start("--seeds", "0,1", "--workers", 1) as first:
        stage.caught()
        with stage.start("--seeds", "0,1", "--workers", workers) as second:
            eventually(lambda: "seed 1: accuracy" in second.output)
            (stage.folder / "caught").unlink()
            assert (first.wait(), second.wait()) == (0, 0)
    played = (stage.folder / "played").read_text().split()
    assert len(played) == len(set(played))
    assert "seed 0: accuracy" in second.output
    assert stage.results() == [stage.reference(0), stage.reference(1)]


def test_a_waiting_command_takes_over_from_one_that_is_killed(stage):
    stage.set_trap()
    with stage.start("--seeds", "0,1", "--workers", 1) as first:
        stage.caught()
        with stage.start("--seeds", "0,1", "--workers", 1) as second:
            eventually(lambda: "seed 1: accuracy" in second.output)
            os.kill(first.pid, signal.SIGKILL)
            assert second.wait() == 0
    assert "seed 0: resuming after round" in second.output
    assert stage.results() == [stage.reference(0), stage.reference(1)]


@forks
def test_a_disk_that_takes_no_more_is_named_and_costs_no_result(stage):
    reference = stage.reference()
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (50_000, 50_000))
    output = stage.finish("--workers", 2, prepare=limit, exit_code=1)
    assert "failed. File too large. Once that is mended, the same command goes on." in output
    stage.finish("--workers", 2)
    assert stage.results() == [reference]


BROKEN = """
import os

from fclbench import Strategy


class Broken(Strategy):
    def adjust(self, client):
        print("about to break")
        {mistake}
"""


@pytest.mark.parametrize(
    ("workers", "mistake", "shown"),
    [
        (1, "return 1 / 0", 'broken.py", line 10, in adjust\n    return 1 / 0'),
        (4, "return 1 / 0", 'broken.py", line 10, in adjust\n    return 1 / 0'),
        (2, "print(flush=True) or os._exit(7)", "A worker process died with exit code 7."),
    ],
    ids=["here", "in workers", "by dying every time"],
)
def test_a_failed_run_does_not_stop_the_others(stage, workers, mistake, shown):
    broken = stage.folder / "broken.py"
    broken.write_text(BROKEN.format(mistake=mistake))
    output = stage.finish("--workers", workers, strategy=f"{broken},fedavg", exit_code=1)
    assert shown in output
    assert "about to break" in output
    statuses = {record.strategy: record.status for record in find_records([stage.out])}
    assert statuses == {"broken": "failed", "fedavg": "complete"}
