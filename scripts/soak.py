"""Kill commands at random, watch memory, and time the checkpoints. Exits 1 if a check fails.

python scripts/soak.py [--kills 200] [--seed 0]
"""

import argparse
import gc
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from io import StringIO
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

import fclbench
from fclbench import Record, cli
from fclbench.backends.local import LocalExecutor
from fclbench.engine.checkpoint import Checkpoint
from fclbench.engine.host import Host
from fclbench.measure.meter import detect
from fclbench.results.store import RECORD, find_records
from fclbench.spec.catalogue import CORE
from fclbench.studies.plan import jobs, plan

Settings = dict[str, Any]

SETTINGS: Settings = {
    "tasks": 5,
    "rounds": 5,
    "clients": 3,
    "participation": 0.7,
    "model": "cnn4",
    "image_size": 16,
    "augment": True,
    "lr": 0.03,
    "batch_size": 16,
    "epochs": 1,
    "memory": 45,
    "max_train": "all",
    "eval_every": 0,
}
PENALISED = ("fedcurv", "fedcurv-dr", "ewc-fl")
BLOWS = ("Ctrl-C", "SIGKILL of the command", "SIGKILL of a worker")
LONGEST_CALM_SECONDS = 0.5
PATIENCE_SECONDS = 120
MOST_GROWTH_MB = 20  # The record's rounds do grow. One model kept per call would be 17 MB a round.
MOST_CHECKPOINT_SHARE = 0.03

# Each command is forked from a process that has done the slow imports, and nothing else.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["__main__", "fclbench.studies.run", "codecarbon", "pandas"])


class SoakError(Exception):
    """A check did not hold."""


def require(holds: object, failure: str) -> None:
    if not holds:
        raise SoakError(failure)


def wait_until(condition: Callable[[], object], failure: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        require(time.monotonic() < deadline, failure)
        time.sleep(0.005)


def settings_of(strategy: str, **changes: Any) -> Settings:
    weak = {f"{strategy}.strength": 0.01} if strategy in PENALISED else {}  # So none diverges.
    return SETTINGS | weak | changes


def run_here(strategy: str, out: Path, seed: int = 0, **changes: Any) -> Record:
    settings = settings_of(strategy, **changes)
    with redirect_stderr(StringIO()):
        (record,) = fclbench.run(
            "digits", strategy, seeds=seed, settings=settings, out=out, device="cpu", workers=1
        )
    require(record.status == "complete", f"{strategy}: {record.error}")
    return record


# Kills


class Command:
    """`fclbench run`, leading a process group of its own as it would in a terminal."""

    def __init__(self, strategy: str, out: Path, workers: int) -> None:
        line = f"run --scenario digits --device cpu --strategy {strategy} --workers {workers}"
        options = [f"--set={key}={value}" for key, value in settings_of(strategy).items()]
        self._log, self._training = out.with_suffix(".log"), out.with_suffix(".training")
        self._training.unlink(missing_ok=True)
        arguments = [*line.split(), *options, f"--out={out}"]
        self._process = _context.Process(
            target=_act_as_command, args=(arguments, self._log, self._training)
        )
        self._process.start()
        self._descendants: list[psutil.Process] = []

    def wait_for_training(self) -> None:
        wait_until(
            lambda: self._training.exists() or not self._process.is_alive(), "no training began"
        )

    def strike(self, blow: str, rng: random.Random) -> bool:
        """Whether the blow landed. It does not if its target has ended."""
        if not self._process.is_alive():
            return False
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            command = psutil.Process(self._process.pid)
            descendants = command.children(recursive=True)
            self._descendants += descendants
            if blow == "Ctrl-C":
                os.killpg(command.pid, signal.SIGINT)
            elif blow == "SIGKILL of the command":
                command.kill()
            elif descendants:
                rng.choice(descendants).kill()
            else:
                return False
            return True
        return False

    def end(self, *exit_codes: int) -> None:
        self._process.join(PATIENCE_SECONDS)
        code, output = self._process.exitcode, self._log.read_text()
        self._process.kill()
        require(code in exit_codes and "Traceback" not in output, f"exit code {code}:\n{output}")
        wait_until(lambda: all(map(_has_ended, self._descendants)), "a worker lives on")


def _act_as_command(arguments: list[str], log: Path, training: Path) -> None:
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with log.open("w") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    check_in = LocalExecutor._check_in

    def announce(*arguments: Any) -> Any:
        training.touch()
        return check_in(*arguments)

    with patch.object(LocalExecutor, "_check_in", announce), patch("sys.argv", ["", *arguments]):
        cli.main()


def _has_ended(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def finish_under_blows(strategy: str, out: Path, rng: random.Random) -> Counter[str]:
    """Give the same command until its run is done. Only blows that fell before then count."""
    landed: Counter[str] = Counter()

    def is_done() -> bool:
        return any(out.rglob(RECORD))

    while not is_done():
        command = Command(strategy, out, workers=rng.choice([1, 2, 2]))
        command.wait_for_training()
        # A command survives two dead workers, so a third blow always goes to the command itself.
        for blow in [*rng.choices(BLOWS, k=2), rng.choice(BLOWS[:2])]:
            time.sleep(rng.uniform(0, LONGEST_CALM_SECONDS))
            if not is_done() and command.strike(blow, rng):
                landed[blow] += not is_done()
                if blow != "SIGKILL of a worker":
                    command.end(130 if blow == "Ctrl-C" else -signal.SIGKILL, 0)
                    break
        else:
            command.end(0)
    Command(strategy, out, workers=1).end(0)
    return landed


def findings(record: Record) -> dict[str, Any]:
    """The hashes, every round's losses and scores, and the counts of bytes and images."""
    costs = {"seconds", "cpu_seconds", "kwh", "co2_kg"}
    kept = record.model_dump(exclude={"finished", "energy", "metrics"})
    return kept | record.metrics.model_dump(exclude=costs)


def soak_kills(folder: Path, kills: int, seed: int) -> None:
    references = {name: findings(run_here(name, folder / "reference")) for name in CORE}
    rng, landed = random.Random(seed), Counter[str]()
    for runs, strategy in enumerate(cycle(CORE), start=1):
        out = folder / f"killed{runs}"
        landed += finish_under_blows(strategy, out, rng)
        (record,) = find_records([out])
        require(findings(record) == references[strategy], f"{strategy} differs from its reference")
        require(not any(out.rglob("checkpoint")), f"{strategy} left its checkpoint")
        if landed.total() >= kills and runs >= len(CORE):
            break
    kinds = ", ".join(f"{landed[blow]} {blow}" for blow in BLOWS)
    print(f"{landed.total()} kills ({kinds}): all {runs} runs equal their references")


# Memory


def resident_mb() -> float:
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def require_flat(what: str, sizes: list[float]) -> None:
    """The first half is left for caches and the clients' memories to fill."""
    quarter = len(sizes) // 4
    third, last = statistics.median(sizes[-2 * quarter : -quarter]), max(sizes[-quarter:])
    marks = ", ".join(f"{sizes[part * quarter - 1]:.0f}" for part in range(1, 5))
    print(f"Memory over {what}, at each quarter: {marks} MB")
    require(last - third < MOST_GROWTH_MB, f"memory grew by {last - third:.0f} MB over {what}")


def soak_rounds(folder: Path) -> None:
    settings = settings_of("fedqcl", model="mlp", image_size=8, clients=100, participation=1)
    (contest,) = plan("digits", "fedqcl", "quick", 0, settings | {"rounds": 40, "alpha": 1_000})
    sizes: dict[int, float] = {}

    def note(_: object, rounds_done: int) -> None:
        if rounds_done % 5 == 0 and rounds_done:
            sizes[rounds_done] = resident_mb()

    executor = LocalExecutor(1, *detect("cpu"), note)
    ((_, record),) = executor.execute(jobs(contest, None, folder / "rounds", "cpu"))
    require(record.status == "complete", f"{record.error}")
    require({len(entry.losses) for entry in record.rounds} == {100}, "some clients sat out")
    require_flat(f"{len(record.rounds)} rounds of 100 clients", list(sizes.values()))


def soak_runs(folder: Path) -> None:
    sizes = []
    for seed, strategy in zip(range(50), cycle(CORE)):
        run_here(strategy, folder / "runs", seed, rounds=2, max_train=64)
        sizes.append(resident_mb())
    require_flat("50 runs in one process", sizes)


# Checkpoints


@contextmanager
def timing(owner: type, name: str, seconds: dict[str, float]) -> Iterator[None]:
    method = getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        try:
            return method(*arguments)
        finally:
            seconds[name] += time.perf_counter() - started

    with patch.object(owner, name, timed):
        yield


def soak_checkpoints(folder: Path) -> None:
    """Local state lives on disk whether or not a run is saved, so it is shown apart."""
    print("Share of a run's time: saving; reading, hashing and writing local state")
    for strategy in CORE:
        seconds = defaultdict[str, float](float)
        with (
            timing(Checkpoint, "save_if_due", seconds),
            timing(Host, "_fetch", seconds),
            timing(Host, "_keep", seconds),
        ):
            record = run_here(strategy, folder / "timed", image_size=32, participation=1)
        whole = record.metrics.seconds or 0.0
        saving, local = seconds["save_if_due"], seconds["_fetch"] + seconds["_keep"]
        print(f"  {strategy:<10} {saving / whole:5.1%} {local / whole:5.1%} of {whole:.1f} s")
        require(saving < MOST_CHECKPOINT_SHARE * whole, f"saving {strategy} takes too long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the blows and their moments")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as name:
            soak_rounds(Path(name))  # First, while no freed memory is there to hide a leak.
            soak_runs(Path(name))
            soak_checkpoints(Path(name))
            soak_kills(Path(name), options.kills, options.seed)
    except SoakError as error:
        sys.exit(f"Failed: {error}")


if __name__ == "__main__":
    main()
