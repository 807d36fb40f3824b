"""The files in a user's folder: which of them count, and whether any has changed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from xxhash import xxh3_128

from fclbench.data.table import require_few_enough
from fclbench.errors import InputError

_READABLE = "jpg jpeg jpe jfif mpo png tif tiff webp bmp gif"
# These count as images too, so that they are reported and not passed over.
_UNREADABLE = "heic heif avif jxl jp2 psd svg dcm dng cr2 cr3 nef arw raf orf ppm pgm tga exr"
_IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in f"{_READABLE} {_UNREADABLE}".split())
_SYSTEM_NAMES = frozenset(
    ["thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"]
) | {"system volume information", "lost+found"}


def is_image(name: str) -> bool:
    return name.rstrip().lower().endswith(_IMAGE_SUFFIXES)


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or is the operating system's."""
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def spelled(name: str) -> str:
    """A file's name as text, even in a locale such as C, which does not expect UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def walk(folder: Path) -> list[str]:
    """The sorted paths, relative to the folder, of all files in it that are not hidden."""
    paths = []
    try:
        for path in _walk(str(folder), "", frozenset()):
            paths.append(path)
            require_few_enough(len(paths), folder.name)
    except OSError as error:
        raise InputError(
            f"Cannot read the folder {error.filename}: {error.strerror}. Check the path."
        ) from None
    return sorted(paths)


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    # Links are followed, since collections are often made of them, but never in a circle.
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_hidden(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})
            else:
                yield prefix + entry.name


def stat_or_none(folder: str, path: str) -> os.stat_result | None:
    # On text, since making a Path for each of a million files costs more than the call.
    try:
        return os.stat(path if path.startswith("/") else f"{folder}/{path}")  # noqa: PTH116
    except (OSError, ValueError):
        return None


def stamp_files(folder: Path, paths: Sequence[str]) -> str:
    """A text that changes when one of the files does, and not when the folder is moved."""
    total = xxh3_128(ascii(paths).encode())
    return total.hexdigest() + stamp_stats(map(partial(stat_or_none, str(folder)), paths))


def stamp_stats(stats: Iterable[os.stat_result | None]) -> str:
    total = xxh3_128()
    for stat in stats:
        # A copy that keeps the size and the modification time still moves the change time.
        state = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) if stat else None
        total.update(b"%d %d %d %d;" % state if state else b"missing;")
    return total.hexdigest()
