"""A source's images, decoded once into a folder of the cache."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fclbench.data.checksum import checksum
from fclbench.data.table import Indices, Mask, Pixels, Vectors
from fclbench.files import atomically

PIXELS, ROWS, ABOUT, CHECKSUM = "pixels.npy", "rows.npy", "about.json", "checksum"
COPIES, FILES = "copies.json", "files.npy"
# Raised when the same source would give other files, so that old ones are not used.
FORMAT = 4

Copies = list[list[tuple[int, str]]]
"""For each image that occurs more than once, its rows and where a person would find them."""


@dataclass(frozen=True, eq=False)
class Labelling:
    """All that is known about a collection's rows without looking at the images."""

    name: str
    class_names: list[str]
    task_names: list[str] | None
    """The task column's values in the order of use, or None without such a column."""
    labels: Indices
    tasks: Indices
    """Indices into `task_names`; all 0 without them."""
    groups: Indices
    """Rows of one group, such as identical images, stay on one side of any split that we draw."""
    is_test: Mask
    client_names: list[str] | None = field(default=None, kw_only=True)
    """The client column's values, or None without such a column."""
    clients: Indices | None = field(default=None, kw_only=True)
    """Indices into `client_names`."""
    inputs: int | None = field(default=None, kw_only=True)
    """The length of the feature vectors, or None for images."""

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Collection(Labelling):
    """Labelled images, in an order that depends on their contents alone."""

    fingerprint: str
    pixels: Pixels | Vectors
    """N × S × S × 3 bytes or N × D floats, memory-mapped. Writing leaves the file as it is."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        labels, tasks, groups, is_test, *clients = np.load(folder / ROWS)
        return cls(
            **json.loads((folder / ABOUT).read_bytes()),
            labels=labels,
            tasks=tasks,
            groups=groups,
            is_test=is_test.astype(bool),
            clients=clients[0] if clients else None,
            # A plain view, since indexing numpy's memmap subclass is slow.
            pixels=np.asarray(np.load(folder / PIXELS, mmap_mode="c")),
        )


def read_copies(folder: Path) -> Copies:
    copies: Copies = json.loads((folder / COPIES).read_bytes())
    return copies


def row_type(image_size: int, inputs: int | None) -> np.dtype[np.void]:
    """The type of one image or feature vector in a collection."""
    return np.dtype(("|u1", (image_size, image_size, 3)) if inputs is None else ("<f4", (inputs,)))


def is_intact(folder: Path) -> bool:
    """Whether the folder holds a whole collection, exactly as it was written."""
    try:
        return (folder / CHECKSUM).read_bytes() == _checksum(folder)
    except OSError:
        return False


def write_collection(
    folder: Path,
    rows: Labelling,
    fingerprint: str,
    copies: Copies,
    images: Iterable[bytes],
    image_size: int,
    files: NDArray[np.void] | None,
) -> None:
    """Write a collection, whose images come in the rows' order."""
    # Files are replaced, never overwritten: another process may have the old ones mapped.
    with atomically(folder / PIXELS) as draft, draft.open("wb", buffering=2**22) as file:
        kind = row_type(image_size, rows.inputs)
        header = {"descr": kind.base.str, "fortran_order": False, "shape": (len(rows), *kind.shape)}
        np.lib.format.write_array_header_1_0(file, header)
        # Not through a memory map, where a full disk is a crash and not an error.
        file.writelines(images)
    with atomically(folder / ROWS) as draft, draft.open("wb") as file:
        clients = [] if rows.clients is None else [rows.clients]
        np.save(file, np.stack([rows.labels, rows.tasks, rows.groups, rows.is_test, *clients]))
    if files is not None:
        with atomically(folder / FILES) as draft, draft.open("wb") as file:
            np.save(file, files)
    with atomically(folder / COPIES) as draft:
        draft.write_text(json.dumps(copies))
    keys = ("name", "class_names", "task_names", "client_names", "inputs")
    about = {key: getattr(rows, key) for key in keys}
    with atomically(folder / ABOUT) as draft:
        draft.write_text(json.dumps(about | {"fingerprint": fingerprint}))
    with atomically(folder / CHECKSUM) as draft:
        draft.write_bytes(_checksum(folder))


def _checksum(folder: Path) -> bytes:
    always = (folder / name for name in (ABOUT, ROWS, COPIES, PIXELS))
    return checksum(*always, *folder.glob(FILES)).encode()
