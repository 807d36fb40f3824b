"""Write pieces on all cores, and show how far that has come."""

import os
import signal
import time
from collections.abc import Generator, Sequence
from concurrent.futures import as_completed
from contextlib import closing
from threading import Thread

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from fclbench.data.pieces import Piece
from fclbench.errors import InputError
from fclbench.terminal import progress_bars, say

# Less than this is decoded before a process would have started.
WORTH_PROCESSES_BYTES = 2**22
# A worker holds a chunk as read, as decompressed, and as Python objects.
COPIES_OF_A_CHUNK = 4
SECONDS_BETWEEN_LINES = 10


def write_pieces(pieces: Sequence[Piece], title: str) -> None:
    total = sum(piece.chunk.size for piece in pieces)
    write = _write_in_processes if total >= WORTH_PROCESSES_BYTES else _write_here
    done, last_line = 0, time.monotonic()
    with progress_bars() as bars, closing(write(pieces)) as finished:
        bar = bars.add_task(title, total=total)
        for piece in finished:
            done += piece.chunk.size
            bars.update(bar, completed=done, refresh=True)
            if bars.disable and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                say(f"{title}: {done / total:.0%}")
                last_line = time.monotonic()


def _write_here(pieces: Sequence[Piece]) -> Generator[Piece, None, None]:
    for piece in pieces:
        piece.write()
        yield piece


def _write_in_processes(pieces: Sequence[Piece]) -> Generator[Piece, None, None]:
    worker_bytes = COPIES_OF_A_CHUNK * max(piece.chunk.size for piece in pieces)
    affordable = max(1, psutil.virtual_memory().available // 2 // worker_bytes)
    workers = min(cpu_count(), len(pieces), affordable)
    pool = ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),))
    try:
        futures = {pool.submit(piece.write): piece for piece in pieces}
        for future in as_completed(futures):
            future.result()
            yield futures[future]
    except BrokenProcessPool:
        raise InputError(
            "A process that decodes images was killed, perhaps for lack of memory. "
            "Run the command again: it keeps what is finished."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, however it ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
