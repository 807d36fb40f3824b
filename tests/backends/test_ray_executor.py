"""The Ray backend with Ray left out: its nodes are objects in this process."""

import errno
import os
import sys
import threading
import time
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import pytest
from filelock import FileLock

import fclbench
from fclbench import InputError, Strategy
from fclbench.backends.ray import cluster, executor, node
from fclbench.backends.ray.failures import NodeLostError, NodeReleasedError
from fclbench.backends.ray.lease import Machine, Resources
from fclbench.engine import checkpoint
from fclbench.studies.progress import GridProgress
from support.repeats import PLAIN, forks, hashes, interrupt, job_of, train_alone

pytestmark = forks


def machine(name, free=1):
    return Machine(name, name, Resources(1), Resources(free))


@pytest.fixture
def world(monkeypatch):
    """`meddle` is told of each call to a node, and may answer in its place."""
    world = SimpleNamespace(machines=[machine("a")], meddle=lambda name, method: None)

    class Remote:
        def __init__(self, machine, lease, is_released):
            self.name, self.node, self.is_released = machine.id, node.Node(), is_released
            self.end = self.node.close

        def ask(self, method, *arguments):
            if self.is_released.is_set():
                raise NodeReleasedError
            return world.meddle(self.name, method.__name__) or method(self.node, *arguments)

    monkeypatch.setattr(cluster, "connected", nullcontext)
    monkeypatch.setattr(cluster, "machines", lambda: world.machines)
    monkeypatch.setattr(cluster, "Remote", Remote)
    monkeypatch.setattr(executor, "_SECONDS_BETWEEN_LOOKS", 0.02)
    monkeypatch.setattr(executor, "_SILENT_SECONDS", 0)
    monkeypatch.setattr(node, "_SECONDS_BETWEEN_REPORTS", 0.02)
    monkeypatch.setattr(node, "_SECONDS_TO_FIRST_SNAPSHOT", 0)
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return world


def run(strategy, out, backend="ray", **options):
    return fclbench.run("digits", strategy, settings=PLAIN, out=out, backend=backend, **options)


def test_ctrl_c_leaves_a_checkpoint_that_another_backend_resumes(
    world, tmp_path, monkeypatch, capfd
):
    driver = threading.main_thread().native_id

    class Stalling(Strategy):
        def begin_task(self, server):
            if server.task == 1 and threading.get_native_id() != driver:
                time.sleep(60)

    def press_ctrl_c(_):
        time.sleep(0.01)
        if list(tmp_path.glob("*/*/*/*/checkpoint/journal")):  # "**" trips as folders vanish.
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(executor.RayExecutor, "_next_event", press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            run(Stalling, tmp_path)
    (resumed,) = run(Stalling, tmp_path, "local", workers=1)
    assert "resuming after round" in capfd.readouterr().err
    assert hashes(resumed) == hashes(train_alone(job_of("fedavg", tmp_path / "whole")))


def test_a_local_checkpoint_goes_on_in_the_cluster(world, tmp_path, capfd):
    interrupt(job_of("er-fl", tmp_path), round=4)
    (resumed,) = run("er-fl", tmp_path)
    assert "resuming after round 3 of 6" in capfd.readouterr().err
    assert hashes(resumed) == hashes(train_alone(job_of("er-fl", tmp_path / "whole")))


def test_each_stage_of_a_trial_starts_where_the_last_paused(world, tmp_path):
    log = tmp_path / "begun"

    class Noting(Strategy):
        def begin_task(self, server):
            with log.open("a") as file:
                print(server.settings.lr, server.task, file=file)

    calls = []
    world.meddle = lambda name, method: calls.append(method)
    (outcome,) = fclbench.tune(
        "digits", Noting, settings={"rounds": 1}, trials=4, out=tmp_path, backend="ray"
    )
    begun = log.read_text().splitlines()
    assert outcome.status == "complete"
    assert len(set(begun)) == len(begun)
    assert calls.count("prepare") > calls.count("versions") == 1


def test_nodes_with_another_torch_are_named_once_and_do_nothing(world, tmp_path, capfd):
    world.machines = [machine(name) for name in "abc"]
    other = node.versions() | {"torch": "1.0"}
    world.meddle = lambda name, method: name != "c" and other
    records = run("fedavg", tmp_path, seeds=range(3))
    assert {record.status for record in records} == {"complete"}
    assert capfd.readouterr().err.count("its torch is 1.0") == 1

    world.machines.pop()
    with pytest.raises(InputError, match=r"No node .* On a, its torch is 1.0"):
        run("er-fl", tmp_path)
    assert "torch" not in capfd.readouterr().err


def test_a_grid_waits_for_a_node_and_says_so(world, tmp_path, monkeypatch):
    said, world.machines = [], [machine("a", free=0)]

    def hear(message):
        said.append(message)
        world.machines = [machine("a")]

    monkeypatch.setattr(executor, "say", hear)
    assert run("fedavg", tmp_path)[0].status == "complete"
    assert said == ["No node has 1 free CPU. Waiting for one; Ctrl-C keeps all that is done."]


def test_a_run_that_brings_every_node_down_is_given_up(world, tmp_path):
    calls = []

    def die(name, method):
        calls.append(method)
        if method == "report":
            raise NodeLostError("out of memory")

    world.meddle = die
    (record,) = run("fedavg", tmp_path)
    assert (record.status, record.error) == ("failed", "The node a was lost: out of memory")
    assert calls.count("start") == 3


def test_a_node_that_dies_before_any_run_starts_is_given_up(world, tmp_path):
    deaths = []

    def die(name, method):
        if method == "start" and len(deaths) < 9:
            deaths.append(name)
            raise NodeLostError("out of memory")

    world.meddle = die
    with pytest.raises(InputError, match="On a, fclbench dies as it starts: out of memory"):
        run("fedavg", tmp_path)
    assert len(deaths) == 3


def test_a_node_with_a_full_disk_fails_no_run(world, tmp_path, monkeypatch, capfd):
    world.machines, save = [machine("a"), machine("b")], checkpoint.Checkpoint.save_if_due

    def save_unless_on_the_first_node(self, *arguments):
        first, workspace = tmp_path / "first", self._folder.parents[1]
        with suppress(FileExistsError):
            first.symlink_to(workspace)
        if first.readlink() == workspace:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(self, *arguments)

    monkeypatch.setattr(checkpoint.Checkpoint, "save_if_due", save_unless_on_the_first_node)
    records = run("fedavg", tmp_path / "out", seeds=range(3))
    assert {record.status for record in records} == {"complete"}
    assert capfd.readouterr().err.count("its disk is full") == 1


def test_a_failure_names_its_node_and_keeps_its_checkpoint(world, tmp_path):
    class Failing(Strategy):
        def end_task(self, server):
            raise ValueError("no")

    failed, other = run([Failing, "fedavg"], tmp_path)
    assert (failed.status, other.status) == ("failed", "complete")
    assert failed.error.startswith("ValueError: no")
    assert failed.error.endswith("On the node a.")
    assert len(list(tmp_path.glob("**/Failing/*/checkpoint/journal"))) == 1


def test_a_run_that_another_command_holds_comes_last(world, tmp_path, monkeypatch, capfd):
    (folder := job_of("fedavg", tmp_path).folder).mkdir(parents=True)
    lock, finished = FileLock(folder / ".lock"), []
    lock.acquire()

    def finish(progress, job, record):
        finished.append(job.spec.seed)
        lock.release()

    monkeypatch.setattr(GridProgress, "finish", finish)
    run("fedavg", tmp_path, seeds=[0, 1])
    assert finished == [1, 0]
    assert capfd.readouterr().err.count("waiting for another command") == 1
