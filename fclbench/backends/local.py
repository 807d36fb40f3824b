"""The executor for one machine: a process for each run, and spare workers for its clients."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from multiprocessing.connection import wait

from filelock import Timeout

from fclbench.backends.attempt import attempt, give_up
from fclbench.backends.children import Child, ChildDiedError, Parent
from fclbench.engine.failures import GpuMemoryError, describe, is_out_of_gpu_memory, portable
from fclbench.engine.job import Job
from fclbench.engine.loop import Grant, Supervisor
from fclbench.measure.energy import EnergySplit
from fclbench.measure.meter import Hardware, Meter
from fclbench.results.record import Record
from fclbench.terminal import say
from fclbench.text import printable

_DEATHS_PER_RUN = 3
_TOO_LARGE_FOR_GPU = (
    "The GPU ran out of memory with one worker. Lower batch_size or image_size, "
    "set precision=bfloat16, or end other programs that use the GPU."
)

OnProgress = Callable[[Job, int], None]
"""Told a run and the number of rounds that it has done."""


@dataclass(eq=False)
class _Run:
    job: Job
    deaths: int = 0
    waits_for_lock: bool = False
    workers_at_start: int = 1
    """How many the executor had, among all runs, when this one last started."""


@dataclass(frozen=True)
class _Link:
    """A run's line to the executor."""

    hardware: Hardware
    ask: Callable[[int, bool], Grant]

    def check_in(self, rounds_done: int, is_learning: bool) -> Grant:
        return self.ask(rounds_done, is_learning)


class LocalExecutor:
    def __init__(
        self, workers: int, hardware: Hardware, meter: Meter | None, on_progress: OnProgress
    ) -> None:
        self._workers, self._hardware, self._on_progress = workers, hardware, on_progress
        self._split = EnergySplit(meter)
        self._waiting: deque[_Run] = deque()
        self._running: dict[_Run, Child] = {}

    def execute(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Record]]:
        """Yield each run's record as it finishes."""
        self._waiting.extend(map(_Run, jobs))
        outcomes = self._in_this_process() if self._workers == 1 else self._in_children()
        try:
            with self._split.polling():
                for run, outcome in outcomes:
                    self._split.close(run)
                    if record := self._settle(run, outcome):
                        yield run.job, record
        finally:
            for child in self._running.values():
                child.end()

    def _settle(self, run: _Run, outcome: Record | Exception) -> Record | None:
        if isinstance(outcome, Record):
            return outcome
        if isinstance(outcome, Timeout):
            # Another command has it. Do the other runs first, then wait for its record.
            say(f"{printable(run.job.spec.label)}: waiting for another command that runs it.")
            run.waits_for_lock = True
            self._waiting.append(run)
            return None
        if isinstance(outcome, GpuMemoryError):
            return self._make_room(run, outcome)
        run.deaths += 1
        if isinstance(outcome, ChildDiedError) and run.deaths < _DEATHS_PER_RUN:
            self._waiting.appendleft(run)
            return None
        return give_up(run.job, describe(outcome))

    def _make_room(self, run: _Run, error: GpuMemoryError) -> Record | None:
        """Halve the workers, and let the run go on from its checkpoint once one is free."""
        if run.workers_at_start == 1:
            return give_up(run.job, f"{_TOO_LARGE_FOR_GPU}\n{error}")
        # Runs that were crowded together fail together, and that should halve it only once.
        self._workers = min(self._workers, ceil(run.workers_at_start / 2))
        label = printable(run.job.spec.label)
        say(f"{label}: the GPU ran out of memory. Going on with --workers {self._workers}.")
        self._waiting.appendleft(run)
        return None

    def _in_this_process(self) -> Iterator[tuple[_Run, Record | Exception]]:
        """With one worker there is no child, so a debugger or a profiler sees the whole run."""
        while self._waiting:
            run = self._waiting.popleft()
            link = _Link(self._hardware, partial(self._check_in, run))
            yield run, _outcome(run, link)

    def _in_children(self) -> Iterator[tuple[_Run, Record | Exception]]:
        while self._waiting or self._running:
            while self._waiting and len(self._running) < self._workers:
                run = self._waiting.popleft()
                try:
                    self._start(run)
                except Exception as error:  # Such as a strategy that cannot be pickled.
                    yield run, error
            connections = [child.connection for child in self._running.values()]
            ready = wait(connections) if connections else []
            for run in [run for run, child in self._running.items() if child.connection in ready]:
                if (outcome := self._listen(run)) is not None:
                    self._running.pop(run).end()
                    yield run, outcome

    def _start(self, run: _Run) -> None:
        # What it takes to set a run up must not be charged to those that are learning.
        self._split.switch(run, workers=0 if run.waits_for_lock else 1, is_learning=False)
        run.workers_at_start = self._workers
        serve = partial(_serve, run, self._hardware)
        self._running[run] = Child(serve, run.job.spec.settings.threads)

    def _listen(self, run: _Run) -> Record | Exception | None:
        child = self._running[run]
        try:
            message = child.receive()
            if isinstance(message, Record | Exception):
                return message
            child.send(self._check_in(run, *message))
        except ChildDiedError as death:
            return death
        return None

    def _check_in(self, run: _Run, rounds_done: int, is_learning: bool) -> Grant:
        self._on_progress(run.job, rounds_done)
        runs = list(self._running) or [run]
        each, spare = divmod(self._workers, len(runs))
        workers = 1 if self._waiting else max(each + (runs.index(run) < spare), 1)
        settings = run.job.spec.settings
        used = min(workers, ceil(settings.participation * settings.clients))
        return Grant(workers, self._split.switch(run, used, is_learning))


def _outcome(run: _Run, supervisor: Supervisor) -> Record | Exception:
    try:
        return attempt(run.job, supervisor, run.waits_for_lock)
    except (ChildDiedError, OSError) as error:
        return error
    except Exception as error:
        if is_out_of_gpu_memory(error):
            return portable(error)
        raise


def _serve(run: _Run, hardware: Hardware, parent: Parent) -> None:
    def ask(rounds_done: int, is_learning: bool) -> Grant:
        parent.send((rounds_done, is_learning))
        grant: Grant = parent.receive()
        return grant

    parent.send(_outcome(run, _Link(hardware, ask)))
