"""From the paths that a manifest lists, as they were typed, to files."""

import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from fclbench.data.listing import file_states, is_hidden, is_image, spelled, stat_or_none
from fclbench.data.table import fold
from fclbench.data.wording import some
from fclbench.errors import InputError

_PATHS_TRIED = 50


class Finder:
    """Finds files in a folder as Windows and macOS would: in any case, with accents in any form."""

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._names = cache(self._list)

    def find(self, written: str) -> str:
        """The path of the one file that is meant, or else the path as it was written."""
        path = written.replace("\\", "/")
        return path if stat_or_none(self._folder, path) else self._search(path)

    def states(self, written: Sequence[str]) -> list[bytes]:
        """The files' states, with one call to the system for each path that was written exactly."""
        folder = Path(self._folder)
        states = file_states(folder, [path.replace("\\", "/") for path in written])
        inexact = [row for row, state in enumerate(states) if not state]
        found = file_states(folder, [self._search(written[row]) for row in inexact])
        for row, state in zip(inexact, found, strict=True):
            states[row] = state
        return states

    def _search(self, written: str) -> str:
        path = written.replace("\\", "/")
        found = "/" if path.startswith("/") else ""
        for part in filter(None, path.split("/")):
            names = [part] if part in (".", "..") else self._names(found).get(fold(part), [])
            if len(names) != 1 and part not in names:
                return path
            found = posixpath.join(found, part if part in names else names[0])
        return found

    def _list(self, inner: str) -> dict[str, list[str]]:
        """The names in a folder by how they may be typed, an image's also without its suffix."""
        names: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            for name in os.listdir(Path(self._folder, inner)):  # noqa: PTH208
                names.setdefault(fold(spelled(name)), []).append(name)
                if is_image(name):
                    names.setdefault(fold(spelled(name).rpartition(".")[0]), []).append(name)
        return names


def find_image_folder(manifest: Path, paths: Sequence[str]) -> Path:
    """Where the paths start: at the manifest, in a folder beside it, or one folder up."""
    sample = paths[:: -(-len(paths) // _PATHS_TRIED)]

    def found(folder: Path) -> int:
        return sum(map(bool, Finder(folder).states(sample)))

    home = manifest.parent
    counts = {home: found(home)}
    if counts[home] <= len(sample) / 2:
        beside = [each for each in home.iterdir() if not is_hidden(each.name) and each.is_dir()]
        counts |= {folder: found(folder) for folder in [*sorted(beside), home / ".."]}
    most = max(counts.values())
    best = [folder for folder, count in counts.items() if count == most]
    if not most:
        raise InputError(
            f"The files that {manifest.name} lists ({some(sample)}) are not beside it, nor in a "
            "folder beside it. Check data.image, or set data.image_folder to where they are."
        )
    if len(best) > 1 and home not in best:
        raise InputError(
            f"The files that {manifest.name} lists are in several folders: "
            f"{some([each.name for each in best])}. Set data.image_folder to one of them."
        )
    return best[0]
