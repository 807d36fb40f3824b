"""One Ray node against two, and a projection from their costs: `python -m benchmarks.cluster`.

Each node has one core, and the head and the driver share those two. Run it on an idle machine.
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from tabulate import tabulate

from benchmarks.namespaces import Cluster
from fclbench.data.prepare import prepare
from fclbench.results.store import find_summaries
from fclbench.spec.scenario import find_scenario

SCENARIO, IMAGE_SIZE = "split-cifar100", 32
GRID = "--strategy core --seeds 0,1,2,3 --set max_train=1000 --set memory=100"
RUNS, NODES, GIGABIT = 10_000, 100, 125e6


@dataclass(frozen=True)
class Costs:
    """Of one command, in seconds and bytes."""

    runs: int
    whole: float
    start_up: float
    transfer: float
    per_run: float
    """As the records have it."""
    overhead_per_run: float
    """All else that keeps a node between its first run's start and its last one's end."""
    driver_cpu_per_run: float
    checkpoints_per_run: float
    per_checkpoint: float
    checkpoint_bytes: float
    driver_bytes: int


def drive() -> None:
    """On the head: the command itself, which notes when some of its calls begin and end."""
    from fclbench.cli import main
    from fclbench.cli.grid import lasting_objects

    with lasting_objects():
        from fclbench.backends.ray import link, snapshots

    trace: dict[str, list[Any]] = defaultdict(list)

    def watch(owner: object, name: str, note: Callable[[Any], object] = lambda _: None) -> None:
        function = getattr(owner, name)

        def call(*arguments: object) -> object:
            start, answer = time.monotonic(), function(*arguments)
            trace[name].append((start, time.monotonic(), note(answer)))
            return answer

        setattr(owner, name, call)

    watch(link.Link, "_deliver")
    watch(link.Link, "_mirror")
    watch(link.Link, "_begin", lambda _: time.process_time())
    watch(link.Link, "_bring_home", lambda _: time.process_time())
    watch(snapshots, "lacking", lambda files: sum(files.values()))
    try:
        main()
    finally:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        Path("trace.json").write_text(json.dumps([trace, peak]))


def measure(cluster: Cluster, nodes: int, arguments: list[str]) -> Costs:
    line = ["run", "--backend=ray", f"--scenario={SCENARIO}", f"--out={nodes}", *arguments]
    program, started = "from benchmarks.cluster import drive; drive()", time.monotonic()
    if cluster.head.start("-c", program, *line, stdout=subprocess.DEVNULL).wait():
        sys.exit("The grid failed.")
    whole = time.monotonic() - started
    trace, peak = json.loads((cluster.head.disk / "trace.json").read_text())
    seconds = [run.metrics.seconds or 0 for run in find_summaries([cluster.head.disk / str(nodes)])]
    (_, first, cpu_before), (_, last, cpu_after) = trace["_begin"][0], trace["_bring_home"][-1]
    (sending, sent, _), runs = trace["_deliver"][0], len(seconds)
    return Costs(
        runs=runs,
        whole=whole,
        start_up=sending - started,
        transfer=sent - sending,
        per_run=fmean(seconds),
        overhead_per_run=(nodes * (last - first) - sum(seconds)) / runs,
        driver_cpu_per_run=(cpu_after - cpu_before) / runs,
        checkpoints_per_run=len(trace["_mirror"]) / runs,
        per_checkpoint=fmean(end - start for start, end, _ in trace["_mirror"]),
        checkpoint_bytes=fmean(size for *_, size in trace["lacking"]),
        driver_bytes=peak,
    )


def compare(one: Costs, two: Costs) -> str:
    rows = [(name, value, getattr(two, name)) for name, value in vars(one).items()]
    table = tabulate(rows, ("", "one node", "two nodes"), "github", floatfmt=",.3f")
    return f"{table}\n\nTwo nodes are {one.whole / two.whole:.2f} times as fast."


def project(costs: Costs, data_bytes: int) -> str:
    """The nodes get their data one after the other, and then the slowest of three sets the pace."""
    limits = {
        "the nodes": RUNS * (costs.per_run + costs.overhead_per_run) / NODES,
        "one core for the driver": RUNS * costs.driver_cpu_per_run,
        "1 Gbit/s": RUNS * costs.checkpoints_per_run * costs.checkpoint_bytes / GIGABIT,
    }
    fixed = {"start-up": costs.start_up, "data": NODES * max(costs.transfer, data_bytes / GIGABIT)}
    rows = [
        *fixed.items(),
        *((f"runs, if bound by {name}", seconds) for name, seconds in limits.items()),
        ("in all", sum(fixed.values()) + max(limits.values())),
    ]
    heading = f"projected for {RUNS:,} runs on {NODES} nodes, with {data_bytes / 1e6:.0f} MB"
    return tabulate(rows, (heading, "s"), "github", floatfmt=",.0f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds uoft-cs/cifar100")
    parser.add_argument("--grid", default=GRID, help="options for `fclbench run`")
    options = parser.parse_args()
    data = prepare(find_scenario(SCENARIO).source, IMAGE_SIZE, options.data_dir.absolute())
    arguments = [f"--data-dir={options.data_dir.absolute()}", *shlex.split(options.grid)]
    first_core, second_core, *_ = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {first_core, second_core})
    with Cluster({"PYTHONPATH": str(Path(__file__).parents[1])}) as cluster:
        shutil.copytree(data, cluster.head.disk / ".cache/fclbench/data" / data.name)
        cluster.start_head()
        first = cluster.add_node(first_core)
        one = measure(cluster, 1, arguments)
        shutil.rmtree(first.disk / ".cache/fclbench")  # So that both commands send the data.
        cluster.add_node(second_core)
        two = measure(cluster, 2, arguments)
    data_bytes = sum(file.stat().st_size for file in data.iterdir())
    print(compare(one, two), project(one, data_bytes), sep="\n\n")


if __name__ == "__main__":
    main()
