"""Child processes that answer over a pipe and never outlive their parent."""

import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import cloudpickle

from fclbench.backends import pipe
from fclbench.backends.pickling import pickled
from fclbench.engine.failures import RemoteError

_turns_by_process: dict[int, threading.Lock] = {}


class ChildDiedError(RemoteError):
    """A process ended without answering, as when the system runs out of memory."""


class Parent:
    """A child's end of the pipe. A child whose parent is gone ends, with nothing to record."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def send(self, message: object) -> None:
        _flush_output()  # The parent may end this process as soon as it has the message.
        try:
            pipe.send(self._connection, message)
        except OSError:
            os._exit(1)

    def receive(self) -> Any:
        try:
            return pipe.receive(self._connection)
        except EOFError, OSError:
            os._exit(1)

    def discard(self) -> None:
        """Take a piece of a message off the pipe without unpickling it."""
        try:
            self._connection.recv_bytes()
        except EOFError, OSError:
            os._exit(1)


class Child:
    """Runs `serve(parent)` in another process."""

    def __init__(self, serve: Callable[[Parent], None], threads: int, fresh: bool = False) -> None:
        if not fresh and _can_fork(threads):
            context: Any = multiprocessing.get_context("fork")
        else:
            context, serve = _fresh_context(), partial(_serve_pickled, pickled(serve))
        with _turn_to_start():
            self.connection, theirs = multiprocessing.Pipe()
            self._process = context.Process(target=_main, args=(serve, theirs, os.getpid()))
            # If Ctrl-C makes the owner lose track of this child, Python would wait for it.
            Finalize(self, _kill, (self._process,), exitpriority=0)
            _flush_output()  # Or what is still buffered would be printed by both processes.
            with theirs, _interrupts_blocked():
                self._process.start()
        self.pid: int = self._process.pid

    def send(self, message: object) -> None:
        try:
            pipe.send(self.connection, message)
        except OSError:
            raise self._death() from None

    def receive(self) -> Any:
        try:
            return pipe.receive(self.connection)
        except EOFError, OSError:
            raise self._death() from None

    def end(self) -> None:
        """Safe at any moment, because every file is written whole or not at all."""
        _kill(self._process)
        self.connection.close()

    def _death(self) -> ChildDiedError:
        self.end()
        return ChildDiedError(
            f"A worker process died with exit code {self._process.exitcode}. "
            "If memory ran out, use fewer --workers."
        )


def _turn_to_start() -> threading.Lock:
    """filelock refuses a fork during another thread's. A fork inherits its parent's turn, held."""
    return _turns_by_process.setdefault(os.getpid(), threading.Lock())


def _can_fork(threads: int) -> bool:
    import torch  # Late, so that a fresh process watches its parent before it waits for torch.

    # Forking takes milliseconds and shares torch's memory, but an accelerator's driver, a pool of
    # OpenMP threads and autograd's threads, which torch.export leads to, do not survive it.
    if sys.platform != "linux" or threads > 1 or torch.accelerator.is_available():
        return False
    return not any(map(_is_autograds, Path("/proc/self/task").iterdir()))


def _is_autograds(thread: Path) -> bool:
    with suppress(OSError):  # It may just have ended.
        return (thread / "comm").read_text().startswith("pt_autograd")
    return False


def _fresh_context() -> Any:
    """Unlike the standard library's "spawn", loky does not run the user's script again."""
    from loky.backend import get_context, resource_tracker

    # Left to start along with the first child, each of these would unblock Ctrl-C.
    resource_tracker.ensure_running()
    multiprocessing.resource_tracker.ensure_running()
    return get_context("loky")


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Ctrl-C reaches every process. A child inherits the block, and its parent ends it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _flush_output() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _kill(process: Any) -> None:
    if process.is_alive():
        with suppress(ProcessLookupError):  # Another thread's new child may just have reaped it.
            os.kill(process.pid, signal.SIGKILL)
        process.join()


def _main(serve: Callable[[Parent], None], connection: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    serve(Parent(connection))


def _serve_pickled(serve: bytes, parent: Parent) -> None:
    cloudpickle.loads(serve)(parent)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)
