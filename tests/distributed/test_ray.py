"""Commands on a real cluster of a head and two nodes, which share neither network nor disk.

The tests are one story, told in order, since a cluster takes long to start.
"""

import json
import os
import runpy
import select
import subprocess
from pathlib import Path

import pytest

import fclbench
from fclbench.results.store import find_records
from fclbench.spec.catalogue import CORE
from support.cli import Done
from support.commands import PATIENCE_SECONDS, eventually
from support.repeats import outcome
from support.runs import TINY

TESTS = Path(__file__).parents[1]
namespaces = runpy.run_path(str(TESTS.parent / "benchmarks" / "namespaces.py"))

GRID = " ".join(["--scenario digits --backend ray", *(f"--set {k}={v}" for k, v in TINY.items())])
# By default Ray takes half a minute to give a node up.
HASTE = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "300",
    "RAY_health_check_timeout_ms": "1500",
    "RAY_health_check_failure_threshold": "2",
}

STALLING = """
from fclbench import Strategy
from stall import stall


class Stalling(Strategy):
    passes = 9  # So that it starts first.

    def begin_task(self, server):
        stall(server.task)
"""
STALL = """
import time
from pathlib import Path


def stall(task):
    with Path("~/begun").expanduser().open("a") as log:
        print(task, file=log)
    while task == 1 and not Path("~/spared").expanduser().exists():
        time.sleep(0.1)
"""


class Driver:
    def __init__(self, head):
        self.disk = head.disk
        script = TESTS / "support" / "ray_driver.py"
        self.process = head.start("-P", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def begin(self, line, **environment):
        (self.disk / "err.log").write_text("")
        print(json.dumps([line, environment]), file=self.process.stdin, flush=True)

    def wait(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], self.said
        code = int(self.process.stdout.readline())
        return Done(code, (self.disk / "out.log").read_text(), self.said)

    def go_on_until(self, condition):
        eventually(lambda: condition() or select.select([self.process.stdout], [], [], 0.1)[0])
        assert condition(), self.said

    def __call__(self, line, **environment):
        self.begin(line, **environment)
        return self.wait()

    @property
    def said(self):
        return (self.disk / "err.log").read_text()


@pytest.fixture(scope="module")
def cluster():
    if not namespaces["can_be_made"]():
        end = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        end("network namespaces cannot be made here; they need unshare, nsenter and ip")
    with namespaces["Cluster"](HASTE) as made:
        yield made


@pytest.fixture(scope="module")
def driver(cluster):
    made = Driver(cluster.head)
    with made.process:
        yield made
        cluster.head.kill()


@pytest.fixture(scope="module")
def nodes(cluster):
    cluster.start_head()
    return [cluster.add_node(logical_gpus=1)]


def outcomes(records):
    return {(each.strategy, each.settings["alpha"]): outcome(each) for each in records}


@pytest.mark.parametrize("address", ["", "local", "127.0.0.1:9"])
def test_without_a_cluster_none_is_started(driver, address):
    done = driver(f"run {GRID} --strategy fedavg", RAY_ADDRESS=address)
    assert done.code == 2
    assert done.err.startswith("Error: No Ray cluster")
    assert "ray start --head" in done.err


def test_a_grid_outlives_a_node_and_equals_the_local_one(cluster, driver, nodes, tmp_path):
    (first,) = nodes
    (driver.disk / "stalling.py").write_text(STALLING)
    (driver.disk / "stall.py").write_text(STALL)
    driver.begin(f"run {GRID} --strategy core,fot,stalling.py --device cpu --keep-model")
    driver.go_on_until(lambda: list(driver.disk.glob("results/*/*/stalling/*/checkpoint/journal")))
    second = cluster.add_node(logical_gpus=1)  # It joins a grid that is under way.
    (second.disk / "spared").touch()
    (second.disk / "safetensors.py").touch()  # In the driver's folder, where it must hide nothing.
    nodes.append(second)
    driver.go_on_until(lambda: "[8/9]" in driver.said)
    first.kill()
    done = driver.wait()
    assert done.code == 0, done.err
    assert f"Lost the node {first.address}" in done.err
    assert "resuming" not in done.err
    assert [(node.disk / "begun").read_text().split() for node in nodes] == [["0", "1"], ["1", "2"]]

    records = find_records([driver.disk / "results"])
    assert {record.environment.backend for record in records} == {"ray"}
    found = outcomes(records)
    assert found.pop(("stalling", 1))["state_sha256"] == found["fedavg", 1]["state_sha256"]
    here = fclbench.run("digits", [*CORE, "fot"], settings=TINY, out=tmp_path, workers=1)
    assert found == outcomes(here)
    assert len(list(driver.disk.glob("results/**/model/weights.safetensors"))) == 9
    assert not list(driver.disk.glob("results/**/checkpoint"))

    for node in nodes:
        assert done.err.count(f"MB) to the node {node.address}") == 1
        assert len(list(node.disk.rglob("pixels.npy"))) == 1
        assert not (node.disk / "results").exists()


def test_a_sweep_finds_its_data_on_the_node(driver, nodes, tmp_path):
    done = driver(f"sweep {GRID} --strategy er-fl --set alpha=0.5,2 --device cpu --out swept")
    assert done.code == 0, done.err
    assert "Sending" not in done.err
    settings = TINY | {"alpha": [0.5, 2]}
    here = fclbench.sweep("digits", "er-fl", settings=settings, out=tmp_path, workers=1)
    assert outcomes(find_records([driver.disk / "swept"])) == outcomes(here)


def test_tuning_chooses_as_it_does_here(driver, nodes, tmp_path):
    done = driver(f"tune {GRID} --strategy er-fl --trials 6 --device cpu --out tuning")
    assert done.code == 0, done.err
    fclbench.tune("digits", "er-fl", settings=TINY, trials=6, out=tmp_path, workers=1)
    (chosen,) = tmp_path.glob("tuned/**/*.*")
    there = driver.disk / "tuning" / chosen.relative_to(tmp_path)
    assert there.read_text() == chosen.read_text()


def test_a_gpu_that_only_ray_believes_in_is_refused_by_its_node(driver, nodes):
    done = driver(f"run {GRID} --strategy fedavg --out gpu")
    if done.code == 0:
        pytest.skip("this machine has a GPU, and the run took it")
    assert "with 1 worker on cuda in the cluster" in done.err
    assert (done.code, done.err.count("sees 0 of the 1 GPUs that Ray gave it")) == (2, 1)
    assert not list(driver.disk.glob("gpu/**/record.json"))
