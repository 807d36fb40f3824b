"""A source's images, decoded once into a folder of the cache."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fclbench.data.checksum import checksum
from fclbench.data.table import Indices, Mask, Pixels
from fclbench.files import atomically

PIXELS, ROWS, ABOUT, CHECKSUM = "pixels.npy", "rows.npy", "about.json", "checksum"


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

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Collection(Labelling):
    """Labelled images, in an order that depends on their contents alone."""

    fingerprint: str
    pixels: Pixels
    """N × S × S × 3, memory-mapped. Writing to it leaves the file as it is."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        labels, tasks, groups, is_test = np.load(folder / ROWS)
        return cls(
            **json.loads((folder / ABOUT).read_bytes()),
            labels=labels,
            tasks=tasks,
            groups=groups,
            is_test=is_test.astype(bool),
            # A plain view, since indexing numpy's memmap subclass is slow.
            pixels=np.asarray(np.load(folder / PIXELS, mmap_mode="c")),
        )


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
    images: Iterable[tuple[int, bytes]],
    image_size: int,
) -> None:
    """Write a collection, whose images come as (row, pixels) in any order."""
    # Files are replaced, never overwritten: another process may have the old ones mapped.
    with atomically(folder / PIXELS) as draft, draft.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False}
        shape = (len(rows), image_size, image_size, 3)
        np.lib.format.write_array_header_1_0(file, header | {"shape": shape})
        start = file.tell()
        # Not through a memory map, where a full disk is a crash and not an error.
        for row, pixels in images:
            file.seek(start + row * len(pixels))
            file.write(pixels)
    with atomically(folder / ROWS) as draft, draft.open("wb") as file:
        np.save(file, np.stack([rows.labels, rows.tasks, rows.groups, rows.is_test]))
    about = {"name": rows.name, "class_names": rows.class_names, "task_names": rows.task_names}
    with atomically(folder / ABOUT) as draft:
        draft.write_text(json.dumps(about | {"fingerprint": fingerprint}))
    with atomically(folder / CHECKSUM) as draft:
        draft.write_bytes(_checksum(folder))


def _checksum(folder: Path) -> bytes:
    return checksum(folder / ABOUT, folder / ROWS, folder / PIXELS).encode()
