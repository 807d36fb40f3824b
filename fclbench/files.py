"""Where fclbench keeps files, and how it writes them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

from fclbench.errors import InputError


def cache_dir() -> Path:
    """The folder for all that can be fetched or computed again."""
    return Path(os.environ.get("FCLBENCH_CACHE") or user_cache_path("fclbench")).expanduser()


def require_writable(folder: Path, fix: str) -> None:
    """Create the folder, or refuse with `fix` before any work depends on it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. {fix}") from None


def require_new_folder(folder: Path, fix: str) -> None:
    """As `require_writable`, for a folder in which nothing may be overwritten."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Choose another name, or move it away.")
    require_writable(folder, fix)


@contextmanager
def atomically(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a draft to write, which then replaces `path` whole or not at all.

    A `durable` file also outlasts a power cut, once this returns.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.draft")
    try:
        yield draft
        if durable:
            _flush(draft)
        draft.replace(path)
        if durable:
            _flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
