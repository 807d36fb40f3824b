"""Child processes that answer over a pipe and never outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import torch


class ChildDiedError(Exception):
    """A process ended without answering, as when the system runs out of memory."""


class Child:
    """Runs `serve(connection, *args)` in another process."""

    def __init__(self, serve: Callable[..., None], *args: Any, threads: int) -> None:
        context, work = _context(threads), _Work(serve, args)
        self.connection, theirs = multiprocessing.Pipe()
        self._process = context.Process(target=_main, args=(work, theirs, os.getpid()))
        # Or what is still buffered would be printed by both processes.
        sys.stdout.flush()
        sys.stderr.flush()
        self._process.start()
        theirs.close()

    def send(self, message: object) -> None:
        try:
            self.connection.send(message)
        except OSError:
            raise self._death() from None

    def receive(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            raise self._death() from None

    def end(self) -> None:
        """Safe at any moment, because every file is written whole or not at all."""
        if self._process.is_alive():
            os.kill(self._process.pid, signal.SIGKILL)
        self._process.join()
        self.connection.close()

    def _death(self) -> ChildDiedError:
        self.end()
        return ChildDiedError(
            f"A worker process died with exit code {self._process.exitcode}. "
            "If memory ran out, use fewer --workers."
        )


def _context(threads: int) -> Any:
    # Forking takes milliseconds and shares torch's memory, but neither an accelerator's driver nor
    # a pool of OpenMP threads survives it.
    if sys.platform == "linux" and threads == 1 and not torch.accelerator.is_available():
        return multiprocessing.get_context("fork")
    from loky.backend import get_context

    # Unlike the standard library's "spawn", this does not run the user's script again.
    return get_context("loky")


class _Work:
    """Inherited by a fork. For a fresh process, it is pickled with the user's own classes."""

    def __init__(self, serve: Callable[..., None], args: tuple[Any, ...]) -> None:
        self.serve, self.args = serve, args

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_work, (cloudpickle.dumps((self.serve, self.args)),)


def _unpickle_work(data: bytes) -> _Work:
    return _Work(*cloudpickle.loads(data))


def _main(work: _Work, connection: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us all, and the parent ends us.
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    try:
        work.serve(connection, *work.args)
    except (EOFError, ConnectionError):
        os._exit(1)  # The parent is gone.


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)
