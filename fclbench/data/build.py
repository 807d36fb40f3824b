"""Build a collection: decode the chosen rows, sort them by content, and split them."""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from fclbench.data.collection import Copies, Labelling, row_type, write_collection
from fclbench.data.decoding import write_pieces
from fclbench.data.image_files import FileTable
from fclbench.data.images import unreadable
from fclbench.data.origin import Origin
from fclbench.data.pieces import DIGEST_BYTES, Piece
from fclbench.data.sampling import hold_out, join_groups, members
from fclbench.data.selection import select
from fclbench.data.table import Indices
from fclbench.data.versions import DecodedFiles
from fclbench.errors import InputError
from fclbench.spec.source import Source
from fclbench.terminal import say


class Build:
    """The making of one collection. Until `run`, only label columns have been read."""

    def __init__(self, origin: Origin, source: Source, image_size: int, folder: Path) -> None:
        self._name, self._image_size, self._folder = origin.name, image_size, folder
        self._pieces_folder = folder / "pieces"
        self._has_own_names = source.is_local
        self._table = table = origin.open(source)
        self._selection = select(table, source)
        rows, self._decoded = self._selection.rows, None
        if isinstance(table, FileTable) and source.is_local:
            self._decoded = DecodedFiles([table.files[row] for row in rows.tolist()], folder)
            rows = rows[self._decoded.rows < 0]
        self._pieces = [
            Piece(chunk, image_size, table.inputs, self._pieces_folder)
            for chunk in table.chunks(rows)
        ]
        self._missing = [piece for piece in self._pieces if not piece.is_finished()]
        missing_bytes = sum(piece.chunk.size for piece in self._missing)
        self.download_bytes = missing_bytes if table.is_remote else 0

    def preview(self) -> Labelling:
        """The rows as they will be, but for their order and for any identical images."""
        rows = np.arange(len(self._selection.rows))
        given = self._selection.groups
        return self._labelling(order=rows, groups=rows if given is None else given)

    def run(self) -> None:
        self._require_space()
        if self._pieces:
            self._decode()
        selection = self._selection
        found, readers = zip(*self._places(), strict=True)
        digests = np.array(found, f"S{DIGEST_BYTES}")
        files = None if self._decoded is None else self._decoded.index(digests)
        keys = selection.groups, selection.clients, selection.is_test, selection.tasks
        order = np.lexsort((*(key for key in keys if key is not None), selection.labels, digests))
        digests, files = digests[order], None if files is None else files[order]
        _, contents = np.unique(digests, return_inverse=True)
        given = selection.groups
        groups = contents if given is None else join_groups(contents, given[order], digests)
        rows = self._labelling(order, groups)

        fingerprint = self._fingerprint(digests.tobytes(), rows)
        copies = self._copies(order, contents)
        images = (readers[row]() for row in order.tolist())
        write_collection(self._folder, rows, fingerprint, copies, images, self._image_size, files)
        shutil.rmtree(self._pieces_folder, ignore_errors=True)

    def _places(self) -> Iterator[tuple[bytes, Callable[[], bytes]]]:
        """Each chosen row's digest, and how to read its pixels."""
        new = (
            (digest, partial(piece.pixels, number))
            for piece in self._pieces
            for number, digest in enumerate(piece.digests())
        )
        if (old := self._decoded) is None:
            return new
        return (
            next(new) if row < 0 else (old.digest(row), partial(old.pixels, row))
            for row in old.rows.tolist()
        )

    def _decode(self) -> None:
        count = sum(len(piece.chunk.rows) for piece in self._pieces)
        title = (
            f"Decoding {count:,} image{'s' * (count > 1)} of {self._name} at {self._image_size} px"
        )
        if self._table.inputs is not None:
            title = f"Storing {count:,} feature vectors of {self._name}"
        if self.download_bytes:
            say(f"Downloading {decimal(self.download_bytes)} of {self._name}.")
        say(f"{title}, once.")
        if faults := write_pieces(self._missing, title):
            if not self._table.is_remote:  # Mended files make another collection.
                shutil.rmtree(self._pieces_folder)
            raise unreadable([(self._table.place(row), faults[row]) for row in sorted(faults)])

    def _labelling(self, order: Indices, groups: Indices) -> Labelling:
        selection = self._selection
        labels, tasks = selection.labels[order], selection.tasks[order]
        clients = None if selection.clients is None else selection.clients[order]
        if selection.is_test is None:
            is_test = hold_out(tasks, labels, groups, clients=clients)
        else:
            is_test = selection.is_test[order]
        return Labelling(
            self._name,
            selection.class_names,
            selection.task_names,
            labels,
            tasks,
            groups,
            is_test,
            client_names=selection.client_names,
            clients=clients,
            inputs=self._table.inputs,
        )

    def _fingerprint(self, digests: bytes, rows: Labelling) -> str:
        total = sha256(digests)
        total.update(np.stack([rows.labels, rows.tasks, rows.is_test]).astype("<i8").data)
        groups = None if self._selection.groups is None else rows.groups
        for kind, column in (b"clients", rows.clients), (b"groups", groups):
            if column is not None:
                total.update(kind + column.astype("<i8").tobytes())
        if self._has_own_names:
            # Otherwise a corrected name would find its runs done, with the old name in them.
            total.update(
                json.dumps([rows.class_names, rows.task_names, rows.client_names]).encode()
            )
        return total.hexdigest()

    def _copies(self, order: Indices, contents: Indices) -> Copies:
        repeated = np.flatnonzero(np.bincount(contents)[contents] > 1)
        in_table = self._selection.rows[order]
        return [
            [(row, self._table.place(int(in_table[row]))) for row in repeated[own].tolist()]
            for own in members(contents[repeated]).values()
        ]

    def _require_space(self) -> None:
        # Each image lies on disk twice until the pieces are removed.
        images = len(self._selection.rows) + sum(len(piece.chunk.rows) for piece in self._missing)
        needed = images * row_type(self._image_size, self._table.inputs).itemsize
        free = shutil.disk_usage(self._folder).free
        if needed > free:
            raise InputError(
                f"Decoding {self._name} needs {decimal(needed)} in {self._folder.parent}, which "
                f"has {decimal(free)} free. Make room, lower image_size, or set FCLBENCH_CACHE."
            )
