"""Build a collection: decode the chosen rows, sort them by content, and split them."""

import shutil
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from fclbench.data.collection import Labelling, write_collection
from fclbench.data.decoding import write_pieces
from fclbench.data.origin import Origin
from fclbench.data.pieces import DIGEST_BYTES, Piece
from fclbench.data.sampling import hold_out
from fclbench.data.selection import Selection, select
from fclbench.data.table import Indices
from fclbench.errors import InputError
from fclbench.spec.source import Source
from fclbench.terminal import say


class Build:
    """The making of one collection. Until `run`, only label columns have been read."""

    def __init__(self, origin: Origin, source: Source, image_size: int, folder: Path) -> None:
        self._name, self._image_size, self._folder = origin.name, image_size, folder
        self._pieces_folder = folder / "pieces"
        table = origin.open(source)
        self._selection = select(table, source)
        chunks = table.chunks(self._selection.rows)
        self._pieces = [Piece(chunk, image_size, self._pieces_folder) for chunk in chunks]
        self._missing = [piece for piece in self._pieces if not piece.is_finished()]
        missing_bytes = sum(piece.chunk.size for piece in self._missing)
        self.download_bytes = missing_bytes if table.is_remote else 0

    def preview(self) -> Labelling:
        """The rows as they will be, but for their order and for any identical images."""
        rows = np.arange(len(self._selection.rows))
        return _labelling(self._name, self._selection, order=rows, groups=rows)

    def run(self) -> None:
        self._require_space()
        size = self._image_size
        title = f"Decoding {len(self._selection.rows):,} images of {self._name} at {size} px"
        if self.download_bytes:
            say(f"Downloading {decimal(self.download_bytes)} of {self._name}.")
        say(f"{title}, once.")
        write_pieces(self._missing, title)

        selection = self._selection
        digests = np.fromiter((digest for digest, _ in _records(self._pieces)), f"S{DIGEST_BYTES}")
        ties = () if selection.is_test is None else (selection.is_test,)
        order = np.lexsort((*ties, selection.tasks, selection.labels, digests))
        _, groups = np.unique(digests[order], return_inverse=True)
        rows = _labelling(self._name, selection, order, groups)

        fingerprint = sha256(digests[order].tobytes())
        fingerprint.update(np.stack([rows.labels, rows.tasks, rows.is_test]).astype("<i8").data)
        pixels = (pixels for _, pixels in _records(self._pieces))
        images = zip(np.argsort(order).tolist(), pixels, strict=True)
        write_collection(self._folder, rows, fingerprint.hexdigest(), images, size)
        shutil.rmtree(self._pieces_folder)

    def _require_space(self) -> None:
        # Each image lies on disk twice until the pieces are removed.
        images = len(self._selection.rows) + sum(len(piece.chunk.rows) for piece in self._missing)
        needed, free = images * 3 * self._image_size**2, shutil.disk_usage(self._folder).free
        if needed > free:
            raise InputError(
                f"Decoding {self._name} needs {decimal(needed)} in {self._folder.parent}, which "
                f"has {decimal(free)} free. Make room, lower image_size, or set FCLBENCH_CACHE."
            )


def _records(pieces: Sequence[Piece]) -> Iterator[tuple[bytes, bytes]]:
    for piece in pieces:
        yield from piece.read()


def _labelling(name: str, selection: Selection, order: Indices, groups: Indices) -> Labelling:
    labels, tasks, given = selection.labels[order], selection.tasks[order], selection.is_test
    is_test = hold_out(tasks, labels, groups) if given is None else given[order]
    return Labelling(
        name, selection.class_names, selection.task_names, labels, tasks, groups, is_test
    )
