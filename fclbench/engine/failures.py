"""Telling an author where their strategy went wrong, without the engine's own frames."""

import re
import traceback
from pathlib import Path

from fclbench.errors import StrategyError

RUN_FAILURES = (Exception, SystemExit)
"""What fails one run and spares the others. A hook's `sys.exit()` must not pass for success."""

_LIBRARY = Path(__file__).parents[1]
_STANDARD = Path(traceback.__file__).parent
_MOST_FRAMES = 12
# The words of torch's allocator, of the driver, and of the libraries that allocate for themselves.
_NO_GPU_MEMORY = re.compile(r"CUDA (error: )?out of memory|CU(BLAS|DNN)_STATUS_\w*ALLOC")


class DivergedError(Exception):
    """Training gave something that is not a number."""


class RemoteError(Exception):
    """An error of another process, already described."""


class GpuMemoryError(RemoteError):
    """The GPU's memory ran out, which fewer workers may mend."""


def is_out_of_gpu_memory(error: BaseException | None) -> bool:
    """Looks at earlier errors too, since cleaning up after this one may raise another."""
    while error is not None:
        if isinstance(error, GpuMemoryError):
            return True
        if isinstance(error, RuntimeError) and _NO_GPU_MEMORY.search(str(error)):
            return True
        error = error.__context__
    return False


def portable(error: BaseException) -> RemoteError:
    """The error without its frames, which cannot be sent and keep their tensors alive."""
    return (GpuMemoryError if is_out_of_gpu_memory(error) else RemoteError)(describe(error))


def describe(error: BaseException) -> str:
    # A file's name may hold bytes that are not text, which a record could not store.
    return _describe(error).encode(errors="backslashreplace").decode()


def _describe(error: BaseException) -> str:
    if isinstance(error, RemoteError):
        return str(error)
    if isinstance(error, RuntimeError) and isinstance(error.__cause__, StopIteration):
        error = error.__cause__  # A generator replaced it, and with it the author's line.
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not _is_standard(f)]
    # The outermost, because the author's hook may have called deep into some other package.
    shown = [f for f in frames if not (_is_engines(f) or _is_torchs(f))][:_MOST_FRAMES]
    if isinstance(error, OSError) and error.strerror and (not shown or _is_engines(frames[-1])):
        place = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror}{place}. Once that is mended, the same command goes on."
    if isinstance(error, StrategyError):
        headline = str(error)
    else:
        headline, shown = f"{type(error).__name__}: {error}", shown or frames[-_MOST_FRAMES:]
    return "\n".join([headline, "".join(traceback.format_list(shown))]).rstrip()


def _is_standard(frame: traceback.FrameSummary) -> bool:
    file = Path(frame.filename)
    return _STANDARD in file.parents[:2] and file.parent.name != "site-packages"


def _is_engines(frame: traceback.FrameSummary) -> bool:
    file = Path(frame.filename)
    return _LIBRARY in file.parents and file.parent.name != "strategies"


def _is_torchs(frame: traceback.FrameSummary) -> bool:
    import torch  # Late, because a fresh worker imports this before it watches its parent.

    return Path(torch.__file__).parent in Path(frame.filename).parents
