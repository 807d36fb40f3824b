"""The files of a data set in the Hugging Face hub's layout, and which split each belongs to."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from shlex import quote
from typing import Protocol

from fclbench.errors import InputError, unknown
from fclbench.spec.source import Source


class File(Protocol):
    """A file of a data set, wherever it lies."""

    @property
    def path(self) -> str:
        """Its path within the data set."""

    @property
    def location(self) -> str:
        """Where a person would find it."""

    @property
    def size(self) -> int: ...

    def read(self, spans: Sequence[range]) -> Iterable[bytes]:
        """The bytes in each span."""


@dataclass(frozen=True)
class LocalFile:
    path: str
    location: str
    size: int

    def read(self, spans: Sequence[range]) -> Iterable[bytes]:
        try:
            with Path(self.location).open("rb") as file:
                for span in spans:
                    file.seek(span.start)
                    yield file.read(len(span))
        except OSError as error:
            raise InputError(f"Cannot read {self.location}: {error.strerror}.") from None


def download_command(name: str, data_dir: Path) -> str:
    """The shell command that copies a data set from the hub into a data folder."""
    return f"hf download {name} --repo-type dataset --local-dir {quote(str(data_dir / name))}"


def files_of_split(files: Sequence[File], split: str, source: Source) -> list[File]:
    """The files named `SUBSET/SPLIT-….parquet`, or lying in `SUBSET/SPLIT/`."""
    found: dict[str, dict[str, list[File]]] = {}
    for file in sorted(files, key=lambda file: file.path):
        path = PurePosixPath(file.path)
        if path.parent.name in ("train", source.test_split):
            subset, name = path.parent.parent, path.parent.name
        else:
            subset, name = path.parent, re.split(r"[-.]", path.name)[0]
        found.setdefault(str(subset), {}).setdefault(name, []).append(file)
    subsets = [subset for subset, splits in found.items() if "train" in splits]
    if not subsets:
        raise InputError(f"{source.hub} has no parquet files of a `train` split.")
    if source.subset is None and len(subsets) > 1:
        raise InputError(
            f"{source.hub} has several subsets. Set data.subset to one of: {', '.join(subsets)}."
        )
    chosen = source.subset or subsets[0]
    if chosen not in subsets:
        raise unknown(f"subset of {source.hub}", chosen, subsets)
    if split not in found[chosen]:
        raise unknown(f"split of {source.hub}", split, found[chosen])
    return found[chosen][split]
