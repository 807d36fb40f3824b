"""Run commands side by side, and measure them from outside."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil

ROOT = Path(__file__).parents[2]
SECONDS_BETWEEN_SAMPLES = 1.0  # Reading PSS takes processor time from what is measured.
SHOWN_BYTES = 4_000

Command = Sequence[str | Path]


class CannotMeasureError(Exception):
    """One side of a comparison could not do its work."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    """From the first process's start to the last one's exit."""
    peak_bytes: int
    """The highest sampled sum of all their descendants' PSS, which counts a shared page once."""


def run_together(commands: Sequence[Command], variables: Mapping[str, str]) -> Usage:
    family: set[psutil.Process] = set()
    with ExitStack() as stack:
        log = stack.enter_context(TemporaryFile())
        stack.callback(_end, family)
        started, peak = time.perf_counter(), 0
        children = []
        for command in commands:
            child = subprocess.Popen(command, cwd=ROOT, env=variables, stdout=log, stderr=log)
            children.append(child)
            family.add(psutil.Process(child.pid))
        for child in children:
            while not _exits_soon(child):
                peak = max(peak, _sample(family))
            if child.returncode:
                log.seek(0)
                output = log.read()[-SHOWN_BYTES:].decode(errors="replace")
                raise CannotMeasureError(
                    f"{child.args!r} exited with {child.returncode}:\n{output}"
                )
        return Usage(time.perf_counter() - started, peak)


def _exits_soon(child: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(SECONDS_BETWEEN_SAMPLES)
    return child.returncode is not None


def _sample(family: set[psutil.Process]) -> int:
    """Add new descendants to the family, and sum its memory."""
    for parent in psutil.Process().children():
        with suppress(psutil.Error):
            if parent in family:
                family.update(parent.children(recursive=True))
    total = 0
    for process in family:
        with suppress(psutil.Error):
            if process.is_running():
                total += process.memory_full_info().pss
    return total


def _end(family: set[psutil.Process]) -> None:
    """What a command leaves behind would slow the next one."""
    for process in family:
        with suppress(psutil.Error):
            process.kill()
