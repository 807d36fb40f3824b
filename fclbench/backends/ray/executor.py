"""The driver's main thread: it takes nodes as the grid needs them, and settles every outcome."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import Self

from fclbench.backends.backlog import Backlog, Run
from fclbench.backends.local import OnProgress
from fclbench.backends.ray import cluster
from fclbench.backends.ray.failures import NodeLostError, NodeReleasedError, NodeUnfitError
from fclbench.backends.ray.kit import Kit
from fclbench.backends.ray.lease import Demand, Machine, choose_device
from fclbench.backends.ray.link import Advanced, Ended, Event, Left, Link, Work
from fclbench.backends.ray.parcels import DataParcel, WeightsParcel
from fclbench.engine.job import Job
from fclbench.errors import InputError
from fclbench.models.registry import fetch_weights
from fclbench.results.record import Record
from fclbench.terminal import say
from fclbench.text import printable

_SECONDS_BETWEEN_LOOKS = 1.0
_SILENT_SECONDS = 3.0  # Ray takes a moment to list what the last command held as free.
_FALSE_STARTS_PER_NODE = 3


class RayExecutor:
    """Grids are executed inside `with`, which nests. Nodes are kept until the outermost ends."""

    def __init__(self) -> None:
        with cluster.connected():
            self._at_first = [machine.total for machine in cluster.machines()]
        self._depth, self._connection = 0, ExitStack()
        self._links: dict[str, Link] = {}
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._false_starts: Counter[str] = Counter()
        self._unfit: dict[str, tuple[str, str]] = {}
        """By node: its address, and the reason."""
        self._said: set[str] = set()
        self._last_staffed = 0.0

    def choose_device(self, name: str) -> str:
        return choose_device(name, self._at_first)

    def require_a_node(self, demand: Demand) -> None:
        demand.require_a_node(self._at_first)

    def seats(self, demand: Demand) -> int:
        return demand.seats(self._at_first)

    def __enter__(self) -> Self:
        if not self._depth:
            self._connection.enter_context(cluster.connected())
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            with self._connection:
                self._release_all()

    def execute(
        self, jobs: Sequence[Job], demand: Demand, on_progress: OnProgress
    ) -> Iterator[tuple[Job, Record]]:
        """Yield each run's record as it finishes."""
        work = _work(jobs, demand)
        if any(link.work.demand != demand for link in self._links.values()):
            self._release_all()
        for link in self._links.values():
            link.work = work
        unfinished, next_look, self._last_staffed = len(jobs), 0.0, time.monotonic()
        while unfinished:
            if time.monotonic() >= next_look:
                self._recruit(work, unfinished)
                next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            match self._next_event():
                case Advanced(job, rounds_done):
                    on_progress(job, rounds_done)
                    self._name_the_unfit()
                case Ended(run, outcome):
                    if record := work.waiting.settle(run, outcome):
                        unfinished -= 1
                        yield run.job, record
                case Left(link, cause):
                    self._part_with(link, cause)

    def _next_event(self) -> Event | None:
        with suppress(Empty):
            return self._events.get(timeout=_SECONDS_BETWEEN_LOOKS)
        return None

    def _recruit(self, work: Work, unfinished: int) -> None:
        unseated = unfinished - sum(link.seats for link in self._links.values())
        machines = cluster.machines() if unseated > 0 else []
        for machine in sorted(machines, key=lambda machine: machine.free, reverse=True):
            is_new = machine.id not in self._links and machine.id not in self._unfit
            if is_new and unseated > 0 and (lease := work.demand.lease(machine.free, unseated)):
                self._links[machine.id] = Link(machine, lease, work, self._events)
                unseated -= lease.seats
        if self._links:
            self._last_staffed = time.monotonic()
        else:
            self._without_a_node(work.demand, machines)

    def _without_a_node(self, demand: Demand, machines: Sequence[Machine]) -> None:
        large_enough = [each.id for each in machines if demand.lease(each.total, runs=1)]
        if large_enough and all(each in self._unfit for each in large_enough):
            address, reason = self._unfit[large_enough[0]]
            raise InputError(
                printable(f"No node of the Ray cluster can do these runs. On {address}, {reason}")
            )
        if time.monotonic() - self._last_staffed > _SILENT_SECONDS:
            needs = f"{demand.threads} free CPU{'s' * (demand.threads > 1)}"
            needs += " and a free GPU" * (demand.device == "cuda")
            say(f"No node has {needs}. Waiting for one; Ctrl-C keeps all that is done.")
            self._last_staffed = float("inf")

    def _part_with(self, link: Link, cause: Exception) -> None:
        machine = link.machine
        del self._links[machine.id]
        if isinstance(cause, NodeUnfitError):
            self._unfit[machine.id] = machine.address, str(cause)
        elif isinstance(cause, NodeLostError) and link.has_worked:
            say(f"Lost the node {machine.address}. Its runs go on from their checkpoints.")
        elif isinstance(cause, NodeLostError):
            self._false_starts[machine.id] += 1
            if self._false_starts[machine.id] == _FALSE_STARTS_PER_NODE:
                self._unfit[machine.id] = machine.address, f"fclbench dies as it starts: {cause}"
        elif not isinstance(cause, NodeReleasedError):
            raise cause

    def _name_the_unfit(self) -> None:
        """Only once others work, or the error would say it again. Each reason is given once."""
        for address, reason in self._unfit.values():
            if reason not in self._said:
                self._said.add(reason)
                say(printable(f"Leaving out the node {address}, and any like it: {reason}"))

    def _release_all(self) -> None:
        # Even after a second Ctrl-C: Ray ends a process that calls it once it has disconnected.
        while staying := [link for link in self._links.values() if not link.has_left.is_set()]:
            with suppress(KeyboardInterrupt):
                for link in staying:
                    link.release()
                staying[0].has_left.wait()
        self._links, self._events = {}, SimpleQueue()


def _work(jobs: Sequence[Job], demand: Demand) -> Work:
    each_settings = (job.spec.settings for job in jobs)
    models = {(settings.model, settings.pretrained): settings for settings in each_settings}
    weights = filter(None, map(fetch_weights, models.values()))
    return Work(
        demand,
        Kit.of(jobs),
        [WeightsParcel.of(file) for file in weights],
        {folder: DataParcel.of(folder) for folder in {job.data for job in jobs}},
        Backlog(map(Run, jobs)),
    )
