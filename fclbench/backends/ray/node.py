"""Our one process on a node. It starts a child for each run, and alone reads the meters."""

import gc
import shutil
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from filelock import BaseFileLock, FileLock, Timeout

from fclbench.backends.ray import snapshots
from fclbench.backends.ray.devices import DeviceExecutor, executors
from fclbench.backends.ray.kit import Kit, Strategies, key_of, versions
from fclbench.backends.ray.lease import Demand, Lease
from fclbench.engine.job import Job
from fclbench.files import cache_dir
from fclbench.results.record import Record

_SECONDS_BETWEEN_REPORTS = 1.0
_SECONDS_TO_FIRST_SNAPSHOT, _SECONDS_BETWEEN_SNAPSHOTS = 1.0, 5.0


class Report(NamedTuple):
    """Runs go by their folders on the node. The files that it names last until the next report."""

    seats: int
    rounds_done: list[tuple[Path, int]]
    finished: dict[Path, Record]
    snapshots: dict[Path, Path]


@dataclass(eq=False)
class _Guest:
    executor: DeviceExecutor
    stamp: tuple[int, int] | None
    due: float
    """When the driver is next to get a snapshot."""
    snapshot: Path | None = None
    """Of its latest checkpoint, unless the driver has been told of that."""


class Node:
    def __init__(self) -> None:
        self._workspace, self._lock = _claim_workspace()
        self._strategies: Strategies = {}
        self._threads: dict[DeviceExecutor, threading.Thread] = {}
        self._news = threading.Condition()
        self._guests: dict[Path, _Guest] = {}
        self._rounds_done: list[tuple[Path, int]] = []
        self._finished: dict[Path, Record] = {}
        self._error: Exception | None = None
        self._reported: list[Path] = []

    def versions(self) -> dict[str, str]:
        return versions()

    def prepare(self, kit: Kit, demand: Demand, lease: Lease) -> tuple[Path, int]:
        """A folder for the driver to fill, and how many runs fit. No run may be going on."""
        self._strategies = kit.unpack(self._workspace / "code")
        if not self._threads:
            for executor in executors(demand, lease, self._note):
                serving = threading.Thread(target=self._serve, args=(executor,), daemon=True)
                self._threads[executor] = serving
                serving.start()
        gc.freeze()  # Or each run's collector would walk through torch, and copy all its pages.
        return self._workspace, self._seats()

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """For work on this machine's files."""
        return function(*arguments)

    def start(self, job: Job) -> None:
        with self._news:
            executor = max(self._threads, key=self._room_on)
            due = time.monotonic() + _SECONDS_TO_FIRST_SNAPSHOT
            self._guests[job.folder] = _Guest(executor, snapshots.stamp(job.checkpoint), due)
        strategy = self._strategies[key_of(job.spec)]
        executor.submit(replace(job, strategy=strategy, device=executor.device))

    def report(self, expects_more: bool) -> Report:
        """Waits a little for news. While more runs are to come, none gets spare workers."""
        for executor in self._threads:
            executor.expects_more = expects_more
        for folder in self._reported:
            shutil.rmtree(folder, ignore_errors=True)
        with self._news:
            self._news.wait_for(lambda: self._finished or self._due(), _SECONDS_BETWEEN_REPORTS)
            if self._error:
                raise self._error
            report = Report(self._seats(), self._rounds_done, self._finished, self._next_snapshot())
            self._rounds_done, self._finished = [], {}
        self._reported = [*report.finished, *report.snapshots.values()]
        return report

    def close(self) -> None:
        for executor, serving in self._threads.items():
            executor.close()
            serving.join()
        shutil.rmtree(self._workspace, ignore_errors=True)
        self._lock.release()

    def _seats(self) -> int:
        """They become fewer if a GPU's memory runs out."""
        return sum(executor.workers for executor in self._threads)

    def _room_on(self, executor: DeviceExecutor) -> int:
        return executor.workers - sum(each.executor is executor for each in self._guests.values())

    def _due(self) -> list[tuple[float, Path, Path]]:
        now, guests = time.monotonic(), self._guests.items()
        return [(g.due, run, g.snapshot) for run, g in guests if g.snapshot and g.due <= now]

    def _next_snapshot(self) -> dict[Path, Path]:
        """One at a time, so that a worker that falls idle does not wait for all of them."""
        if not (due := self._due()):
            return {}
        _, run, snapshot = min(due)
        guest = self._guests[run]
        guest.snapshot, guest.due = None, time.monotonic() + _SECONDS_BETWEEN_SNAPSHOTS
        return {run: snapshot}

    def _serve(self, executor: DeviceExecutor) -> None:
        try:
            for job, record in executor.serve():
                with self._news:
                    del self._guests[job.folder]
                    self._finished[job.folder] = record
                    self._news.notify()
        except Exception as error:
            self._error = error

    def _note(self, job: Job, rounds_done: int) -> None:
        """The run is waiting for an answer, so its checkpoint stands still."""
        guest = self._guests[job.folder]
        with self._news:
            self._rounds_done.append((job.folder, rounds_done))
            if (stamp := snapshots.stamp(job.checkpoint)) not in (None, guest.stamp):
                if guest.snapshot:
                    shutil.rmtree(guest.snapshot)
                guest.stamp, guest.snapshot = stamp, job.folder / uuid4().hex
                snapshots.take(job.checkpoint, guest.snapshot)
                self._news.notify()


def _claim_workspace() -> tuple[Path, BaseFileLock]:
    """The first that no process is using, without what a killed one left in it."""
    for number in count():
        folder = cache_dir().absolute() / "nodes" / socket.gethostname() / str(number)
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock"), thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            break
    return folder, lock
