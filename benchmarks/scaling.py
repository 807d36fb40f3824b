"""How time and memory grow, and how soon light commands answer: `python -m benchmarks.scaling`.

Each run is in a process of its own, on one worker. Run it on an idle machine.
"""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from tabulate import tabulate

import fclbench

BASE = {"images": 5_000, "tasks": 5, "clients": 100, "rounds": 2}
GROWTH = [
    ("fedavg", "images"),
    ("fedavg", "tasks"),
    ("fedavg", "rounds"),
    ("fedavg", "clients"),
    ("ewc-fl", "clients"),
]
CLASSES, FEATURES, RECORDS = 50, 256, 10_000


def measure(strategy: str, sizes: dict[str, int], out: Path) -> tuple[float, float]:
    """A run's seconds and its process's peak gigabytes. Steps are cheap, so overheads show."""
    settings, random = dict(sizes), np.random.default_rng(0)
    count = settings.pop("images")
    data = {"image": random.normal(size=(count, FEATURES)), "label": np.arange(count) % CLASSES}
    scenario = fclbench.scenario("noise", data, optimizer="sgd", lr=0.001, alpha=100, **settings)
    (record,) = fclbench.run(scenario, strategy, out=out, workers=1)
    assert record.metrics.seconds is not None, record.error
    return record.metrics.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_a_new_process(strategy: str, sizes: dict[str, int], out: Path) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, strategy, sizes, out).result()


def growth(folder: Path) -> str:
    bases = {name: in_a_new_process(name, BASE, folder / name) for name in dict(GROWTH)}
    rows = []
    for strategy, key in GROWTH:
        seconds, memory = in_a_new_process(strategy, BASE | {key: 10 * BASE[key]}, folder / key)
        first, least = bases[strategy]
        rows.append((strategy, f"{key} from {BASE[key]:,}", first, seconds / first, least, memory))
    headers = ("strategy", "ten times the", "s at 1x", "time ratio", "GB at 1x", "GB at 10x")
    return tabulate(rows, headers, "github", floatfmt=".2f")


def commands(folder: Path) -> str:
    (record,) = fclbench.run("digits", "fedavg", out=folder / "one", workers=1)
    for number in range(RECORDS):
        row, seed = divmod(number, 5)
        metrics = record.metrics.model_copy(update={"accuracy": number * 0.618 % 1})
        changes = {"seed": seed, "strategy": f"s{row % 40}", "scenario": f"c{row // 40}"}
        path = folder / "many" / str(number) / "record.json"
        path.parent.mkdir(parents=True)
        path.write_text(
            record.model_copy(update=changes | {"metrics": metrics}).model_dump_json(indent=1)
        )
    lines = {
        "--help": ["--help"],
        "list": ["list"],
        "show fedqcl": ["show", "fedqcl"],
        f"leaderboard, {RECORDS:,} records": ["leaderboard", str(folder / "many")],
    }
    rows = [(name, min(_seconds(line) for _ in range(3))) for name, line in lines.items()]
    return tabulate(rows, ("command", "s, best of 3"), "github", floatfmt=".2f")


def _seconds(arguments: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "fclbench", *arguments], capture_output=True, check=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(growth(Path(scratch)), commands(Path(scratch)), sep="\n\n")
