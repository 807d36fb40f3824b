"""Transports within one machine."""

import pickle
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.connection import wait

from fclbench.backends.children import Child, Parent
from fclbench.engine.failures import RUN_FAILURES, RemoteError, describe
from fclbench.engine.host import Host
from fclbench.engine.job import Job
from fclbench.engine.runtime import training_runtime
from fclbench.federation.packing import Packed
from fclbench.federation.transport import Call, Reply

_REPLIES_AHEAD_PER_WORKER = 4


class LocalTransport:
    """Answers calls in this process or, when granted more workers, in as many others."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._workers: list[_Worker] = []

    @property
    def cpu_seconds(self) -> float:
        return sum(worker.cpu_seconds for worker in self._workers)

    def carry(self, calls: Sequence[Call], workers: int) -> Iterator[Reply]:
        workers = min(workers, len(calls))
        if workers <= 1:
            for call in calls:
                yield self._host.answer(call)
            return
        while len(self._workers) < workers:
            self._workers.append(_Worker(self._host.job))
        yield from _spread(calls, self._workers[:workers])

    def close(self) -> None:
        for worker in self._workers:
            worker.child.end()


class ForgetfulTransport:
    """Serialises everything, and answers each call on a new host, as a remote site would."""

    cpu_seconds = 0.0

    def __init__(self, host: Host) -> None:
        self._job = host.job

    def carry(self, calls: Sequence[Call], workers: int) -> Iterator[Reply]:
        for call in calls:
            reply = Host(self._job).answer(pickle.loads(pickle.dumps(call)))
            yield pickle.loads(pickle.dumps(reply))

    def close(self) -> None:
        pass


class _Worker:
    def __init__(self, job: Job) -> None:
        self.child = Child(partial(_answer_calls, job), job.spec.settings.threads)
        self.cpu_seconds = 0.0
        self._held: dict[str, str] = {}

    def send(self, call: Call) -> None:
        stale = {n: each for n, each in call.shared.items() if self._held.get(n) != each.digest}
        self._held |= {name: each.digest for name, each in stale.items()}
        self.child.send(replace(call, shared=stale))

    def receive(self) -> Reply:
        message = self.child.receive()
        if isinstance(message, RemoteError):
            raise message
        reply: Reply = message[0]
        self.cpu_seconds = message[1]
        return reply


def _answer_calls(job: Job, parent: Parent) -> None:
    with training_runtime(job.spec.settings.threads, job.device):
        host, started = Host(job), time.process_time()
        shared: dict[str, Packed] = {}
        while True:
            call = parent.receive()
            shared |= call.shared
            try:
                reply = host.answer(replace(call, shared=shared))
            except RUN_FAILURES as error:
                parent.send(RemoteError(describe(error)))
            else:
                parent.send((reply, time.process_time() - started))


def _spread(calls: Sequence[Call], workers: list[_Worker]) -> Iterator[Reply]:
    """Replies that come early wait for their turn, so only so many calls may run ahead."""
    window = _REPLIES_AHEAD_PER_WORKER * len(workers)
    order = range(len(calls))
    # Starting the longest first leaves the least idle time at the end.
    waiting = deque(
        sorted(order, key=lambda i: -calls[i].effort) if len(calls) <= window else order
    )
    idle, early = list(workers), dict[int, Reply]()
    busy: dict[object, tuple[_Worker, int]] = {}
    for turn in order:
        while True:
            while idle and waiting and waiting[0] < turn + window:
                worker, number = idle.pop(), waiting.popleft()
                worker.send(calls[number])
                busy[worker.child.connection] = worker, number
            if turn in early:
                break
            for connection in wait([worker.child.connection for worker, _ in busy.values()]):
                worker, number = busy.pop(connection)
                early[number] = worker.receive()
                idle.append(worker)
        yield early.pop(turn)
