"""Telling an author where their strategy went wrong, without the engine's own frames."""

import traceback
from pathlib import Path

import torch

from fclbench.errors import StrategyError

_LIBRARY = Path(__file__).parents[1]
_TORCH = Path(torch.__file__).parent


class RemoteError(Exception):
    """An error in another process, already described there."""


def describe(error: BaseException) -> str:
    if isinstance(error, RemoteError):
        return str(error)
    if isinstance(error, OSError) and error.strerror and not _authors_frames(error):
        place = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror}{place}. Once that is mended, the same command goes on."
    frames = _authors_frames(error)
    if isinstance(error, StrategyError):
        headline = str(error)
    else:
        headline = f"{type(error).__name__}: {error}"
        frames = frames or traceback.extract_tb(error.__traceback__)
    return "\n".join([headline, "".join(traceback.format_list(frames[-8:]))]).rstrip()


def _authors_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [f for f in traceback.extract_tb(error.__traceback__) if _is_authors(Path(f.filename))]


def _is_authors(file: Path) -> bool:
    if _LIBRARY in file.parents:
        return file.parent.name == "strategies"
    return _TORCH not in file.parents and Path(traceback.__file__).parent not in file.parents[:2]
