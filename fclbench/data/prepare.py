"""Find a source's collection in the cache, or have it built there."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from fclbench.data.collection import CHECKSUM, FORMAT, Collection, Labelling, is_intact
from fclbench.data.origin import Origin, locate
from fclbench.data.tasks import form_tasks
from fclbench.data.versions import claim, remove_others
from fclbench.errors import InputError
from fclbench.files import cache_dir, require_writable
from fclbench.spec.settings import Settings
from fclbench.spec.source import PATH_KEYS, Source
from fclbench.terminal import say

MOVE_THE_CACHE = "Set FCLBENCH_CACHE to a writable folder with free space."


@dataclass(frozen=True)
class Survey:
    """What a run would download and train on."""

    download_bytes: int
    rows: Labelling

    def train_sizes(self, settings: Settings) -> list[int]:
        """Training images per task. Identical images can shift a split that is yet to be drawn."""
        return [len(task.train) for task in form_tasks(self.rows, settings)]


def prepare(source: Source, image_size: int, data_dir: Path | None) -> Path:
    """The folder of the source's collection, which is built first if absent or damaged."""
    origin = locate(source, data_dir)
    folder = _folder(origin, source, image_size)
    is_built = is_intact(folder)
    if not is_built:
        require_writable(folder, MOVE_THE_CACHE)
    if owner := _owner(source, image_size):
        claim(folder, owner)
    if not is_built:
        _build(origin, source, image_size, folder)
    if owner:
        remove_others(folder, owner)
    return folder


def survey(source: Source, image_size: int, data_dir: Path | None) -> Survey:
    """Look at a source's labels, with no image read and nothing written."""
    origin = locate(source, data_dir)
    folder = _folder(origin, source, image_size)
    if is_intact(folder):
        return Survey(0, Collection.open(folder))
    from fclbench.data.build import Build

    build = Build(origin, source, image_size, folder)
    return Survey(build.download_bytes, build.preview())


def _build(origin: Origin, source: Source, image_size: int, folder: Path) -> None:
    from fclbench.data.build import Build  # Slow to import, and a warm start does without it.

    try:
        with _only_builder(folder, origin.name):
            if not is_intact(folder):
                if (folder / CHECKSUM).exists():
                    say(f"The cached copy of {origin.name} is damaged, and will be rebuilt.")
                for draft in folder.glob(".*.draft"):  # Left by a process that was killed.
                    draft.unlink()
                Build(origin, source, image_size, folder).run()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. {MOVE_THE_CACHE}") from None


def _folder(origin: Origin, source: Source, image_size: int) -> Path:
    """A folder's name covers all that decides its contents, so these never change under a run."""
    # Without paths, so that data which has moved is found again.
    keys = source.model_dump_json(exclude_defaults=True, exclude=set(PATH_KEYS))
    key = repr((FORMAT, keys, origin.name, origin.stamp()))
    title = re.sub(r"\W+", "-", origin.name, flags=re.ASCII)[-64:]
    return cache_dir() / "data" / f"{title}-{image_size}px-{sha256(key.encode()).hexdigest()[:16]}"


def _owner(source: Source, image_size: int) -> bytes | None:
    """What stays the same while a user edits files: where they lie, and what is read of them."""
    if source.manifest is None and source.folder is None:
        return None
    return sha256(ascii((source.model_dump(), image_size)).encode()).hexdigest().encode()


@contextmanager
def _only_builder(folder: Path, name: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(folder / "lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another command that is preparing {name}.")
        held = lock.acquire()
    with held:
        yield
