"""The executor for one machine: a process for each run, and spare workers for its clients."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from math import ceil
from multiprocessing.connection import Connection, wait

from fclbench.backends.attempt import Trainer, attempt, give_up, train_here
from fclbench.backends.backlog import Backlog, Outcome, Run
from fclbench.backends.children import Child, ChildDiedError, Parent
from fclbench.engine.failures import GpuMemoryError, is_out_of_gpu_memory, portable
from fclbench.engine.job import Job
from fclbench.engine.loop import Grant, Supervisor
from fclbench.measure.energy import Charge, EnergySplit
from fclbench.measure.meter import Hardware, Meter
from fclbench.results.record import Record
from fclbench.terminal import say
from fclbench.text import printable

_TOO_LARGE_FOR_GPU = (
    "The GPU ran out of memory with one worker. Lower batch_size or image_size, "
    "set precision=bfloat16, or end other programs that use the GPU."
)

OnProgress = Callable[[Job, int], None]
"""Told a run and the number of rounds that it has done."""


@dataclass(frozen=True)
class _Link:
    """A run's line to the executor."""

    hardware: Hardware
    ask: Callable[[int, bool], Grant]

    def check_in(self, rounds_done: int, is_learning: bool) -> Grant:
        return self.ask(rounds_done, is_learning)


class LocalExecutor:
    def __init__(
        self,
        workers: int,
        hardware: Hardware,
        meter: Meter | None,
        on_progress: OnProgress,
        trainer: Trainer = train_here,
    ) -> None:
        self._workers, self._hardware, self._on_progress = workers, hardware, on_progress
        self._trainer, self._splits = trainer, [EnergySplit(meter)]
        self._waiting = Backlog()
        self._running: dict[Run, Child] = {}

    def execute(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Record]]:
        """Yield each run's record as it finishes."""
        self._waiting.extend(map(Run, jobs))
        return self._settled(self._in_this_process() if self._workers == 1 else self._in_children())

    def _settled(self, outcomes: Iterable[tuple[Run, Outcome]]) -> Iterator[tuple[Job, Record]]:
        try:
            with ExitStack() as stack:
                for split in self._splits:
                    stack.enter_context(split.polling())
                for run, outcome in outcomes:
                    for split in self._splits:
                        split.close(run)
                    if isinstance(outcome, GpuMemoryError):
                        record = self._make_room(run, outcome)
                    else:
                        record = self._waiting.settle(run, outcome)
                    if record:
                        yield run.job, record
        finally:
            for child in self._running.values():
                child.end()

    def _make_room(self, run: Run, error: GpuMemoryError) -> Record | None:
        """Halve the workers, and let the run go on from its checkpoint once one is free."""
        if run.workers_at_start == 1:
            return give_up(run.job, f"{_TOO_LARGE_FOR_GPU}\n{error}")
        # Runs that were crowded together fail together, and that should halve it only once.
        self._workers = min(self._workers, ceil(run.workers_at_start / 2))
        label = printable(run.job.spec.label)
        say(f"{label}: the GPU ran out of memory. Going on with --workers {self._workers}.")
        self._waiting.appendleft(run)
        return None

    def _in_this_process(self) -> Iterator[tuple[Run, Outcome]]:
        """With one worker there is no child, so a debugger or a profiler sees the whole run."""
        while self._waiting:
            run = self._waiting.popleft()
            link = _Link(self._hardware, partial(self._check_in, run))
            yield run, _outcome(run, link, self._trainer)

    def _in_children(self) -> Iterator[tuple[Run, Outcome]]:
        while self._waiting or self._running:
            yield from self._step()

    def _step(self, *also: Connection) -> Iterator[tuple[Run, Outcome]]:
        """Start what there is room for, then wait for word from a run, or on `also`."""
        while self._waiting and len(self._running) < self._workers:
            run = self._waiting.popleft()
            try:
                self._start(run)
            except Exception as error:  # Such as a strategy that cannot be pickled.
                yield run, error
        connections = [*also, *(child.connection for child in self._running.values())]
        ready = wait(connections) if connections else []
        for run in [run for run, child in self._running.items() if child.connection in ready]:
            if (outcome := self._listen(run)) is not None:
                self._running.pop(run).end()
                yield run, outcome

    def _start(self, run: Run) -> None:
        # What it takes to set a run up must not be charged to those that are learning.
        self._switch(run, workers=0 if run.waits_for_lock else 1, is_learning=False)
        run.workers_at_start = self._workers
        serve = partial(_serve, run, self._hardware, self._trainer)
        self._running[run] = Child(serve, run.job.spec.settings.threads)

    def _listen(self, run: Run) -> Outcome | None:
        child = self._running[run]
        try:
            message = child.receive()
            if isinstance(message, Record | Exception):
                return message
            child.send(self._check_in(run, *message))
        except ChildDiedError as death:
            return death
        return None

    def _check_in(self, run: Run, rounds_done: int, is_learning: bool) -> Grant:
        self._on_progress(run.job, rounds_done)
        runs = list(self._running) or [run]
        each, spare = divmod(self._workers, len(runs))
        workers = 1 if self._has_more_to_start() else max(each + (runs.index(run) < spare), 1)
        settings = run.job.spec.settings
        used = min(workers, ceil(settings.participation * settings.clients))
        return Grant(workers, self._switch(run, used, is_learning))

    def _has_more_to_start(self) -> bool:
        return bool(self._waiting)

    def _switch(self, run: Run, workers: int, is_learning: bool) -> Charge:
        return sum((split.switch(run, workers, is_learning) for split in self._splits), Charge())


def _outcome(run: Run, supervisor: Supervisor, trainer: Trainer) -> Outcome:
    try:
        return attempt(run.job, supervisor, run.waits_for_lock, trainer)
    except (ChildDiedError, OSError) as error:
        return error
    except Exception as error:
        if is_out_of_gpu_memory(error):
            return portable(error)
        raise


def _serve(run: Run, hardware: Hardware, trainer: Trainer, parent: Parent) -> None:
    def ask(rounds_done: int, is_learning: bool) -> Grant:
        parent.send((rounds_done, is_learning))
        grant: Grant = parent.receive()
        return grant

    parent.send(_outcome(run, _Link(hardware, ask), trainer))
