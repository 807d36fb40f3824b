"""How preparing a user's collection scales: `python benchmarks/preparation.py [--images N]`.

It writes N synthetic JPEG files and a manifest, and prepares a tenth of them and then all, each in
a new process with an empty cache. It exits with 1 if a target is missed. Run it on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import psutil
from loky import cpu_count
from PIL import Image
from tabulate import tabulate

MOST_TIME_RATIO = 11
LEAST_SHARE_OF_CORES = 0.75
MOST_PRIVATE_GB = 1.5
MOST_SECONDS_TO_TRAINING = 5
SECONDS_BETWEEN_SAMPLES = 0.25

SCENARIO = """\
model = "cnn4"
image_size = 64

[data]
manifest = "{name}.csv"
task = "style"
client = "museum"
"""
PREPARE = """
import sys
from fclbench.data.prepare import prepare
from fclbench.spec.scenario import find_scenario
prepare(find_scenario(sys.argv[1]).source, 64, None)
"""
# A strategy that reports the time of its first step, and then fails so that the run ends.
STOPWATCH = """
import time
from pathlib import Path
from fclbench import Strategy

class Stopwatch(Strategy):
    def loss(self, client, batch):
        with Path("started").open("a") as file:
            print(time.time(), file=file)
        raise RuntimeError("training has started")
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    private_gb: float


def write_collection(folder: Path, count: int) -> None:
    """The scenarios `all` and `tenth`, on 256 px JPEG files of which no two are identical."""
    random = np.random.default_rng(0)
    paintings = []
    for _ in range(100):
        file = BytesIO()
        colours = Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8))
        colours.resize((256, 256), Image.Resampling.BICUBIC).save(file, "JPEG")
        paintings.append(file.getvalue())
    rows = ["image,label,style,museum"]
    for number in range(count):
        path = f"images/{number // 1_000}/{number}.jpg"
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        # Decoders pass over what follows an image, but it makes each file another.
        (folder / path).write_bytes(paintings[number % len(paintings)] + str(number).encode())
        rows.append(f"{path},genre {number % 10},style {number // 10 % 4},museum {number % 3}")
    for name, size in ("all", count), ("tenth", count // 10):
        (folder / f"{name}.csv").write_text("\n".join(rows[: size + 1]))
        (folder / f"{name}.toml").write_text(SCENARIO.format(name=name))


def prepare(scenario: Path) -> Cost:
    started, before, peak = time.perf_counter(), os.times(), 0
    with psutil.Popen([sys.executable, "-c", PREPARE, str(scenario)]) as command:
        while True:
            peak = max(peak, private_bytes(command))
            with suppress(psutil.TimeoutExpired):
                if command.wait(SECONDS_BETWEEN_SAMPLES):
                    sys.exit(f"Preparing {scenario.name} failed.")
                break
    after = os.times()
    cpu_seconds = after.children_user - before.children_user
    cpu_seconds += after.children_system - before.children_system
    return Cost(time.perf_counter() - started, cpu_seconds, peak / 1e9)


def private_bytes(command: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in command, *command.children(recursive=True):
            with suppress(psutil.Error):
                total += process.memory_full_info().uss
    return total


def seconds_to_training(scenario: Path) -> float:
    folder = scenario.parent
    (folder / "stopwatch.py").write_text(STOPWATCH)
    options = ["--scenario", scenario.name, "--strategy", "stopwatch.py", "--device", "cpu"]
    started = time.time()
    run = subprocess.run(
        [sys.executable, "-m", "fclbench", "run", *options], cwd=folder, capture_output=True
    )
    if not (folder / "started").exists():
        sys.exit(f"The run did not reach training:\n{run.stderr.decode()}")
    return min(map(float, (folder / "started").read_text().split())) - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=200_000)
    count = parser.parse_args().images
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["FCLBENCH_CACHE"] = str(folder / "cache")
        write_collection(folder, count)
        os.sync()  # Or the disk would still be busy with the benchmark's own files.
        tenth, whole = prepare(folder / "tenth.toml"), prepare(folder / "all.toml")
        wait = seconds_to_training(folder / "all.toml")

    costs = [(size, *vars(cost).values()) for size, cost in [(count // 10, tenth), (count, whole)]]
    print(tabulate(costs, ["images", "seconds", "CPU seconds", "private GB"], floatfmt=".2f"))
    ratio, busy = whole.seconds / tenth.seconds, whole.cpu_seconds / whole.seconds / cpu_count()
    targets = [
        ("time for ten times the images", ratio, MOST_TIME_RATIO, ratio <= MOST_TIME_RATIO),
        ("share of the cores in use", busy, LEAST_SHARE_OF_CORES, busy >= LEAST_SHARE_OF_CORES),
        ("private GB", whole.private_gb, MOST_PRIVATE_GB, whole.private_gb < MOST_PRIVATE_GB),
        ("seconds to training", wait, MOST_SECONDS_TO_TRAINING, wait <= MOST_SECONDS_TO_TRAINING),
    ]
    print(f"\n{tabulate(targets, ['', 'measured', 'target', 'met'], floatfmt='.2f')}")
    return int(not all(is_met for *_, is_met in targets))


if __name__ == "__main__":
    sys.exit(main())
