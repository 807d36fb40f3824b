"""Saving a run between rounds, and taking it up again."""

import shutil
import time
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from fclbench.engine.journal import Journal
from fclbench.engine.shelf import Shelf
from fclbench.federation.packing import Packed
from fclbench.files import atomically

_WORK_PER_SAVE = 50  # Saving takes about a fiftieth of the time at most.


class Checkpoint:
    def __init__(self, folder: Path, shelf: Shelf, has_sites: bool = False) -> None:
        """Sites keep their own state, and only that of the latest round: so each one is saved."""
        self._folder, self._shelf, self._path = folder, shelf, folder / "journal"
        self._has_sites, self._due = has_sites, 0.0

    def restore(self) -> Journal:
        """The saved journal, or an empty one if there is none or any of its state is damaged."""
        journal = self._read()
        if journal is None or not all(map(self._shelf.holds_intact, self._needed(journal))):
            shutil.rmtree(self._folder, ignore_errors=True)
            return Journal()
        self._shelf.keep_only(journal.digests())
        return journal

    def save_if_due(self, journal: Journal, server_state: Iterable[Packed]) -> None:
        started = time.perf_counter()
        if started < self._due and not self._has_sites:
            return
        for packed in server_state:
            self._shelf.put(packed)
        text = journal.model_dump_json().encode()
        with atomically(self._path, durable=self._has_sites) as draft:
            draft.write_bytes(_checksum(text) + b"\n" + text)
        now = time.perf_counter()
        self._due = now + _WORK_PER_SAVE * (now - started)
        # Not timed: it takes longer the later it comes, so saves would drift ever further apart.
        self._shelf.keep_only(journal.digests())

    def hand_over(self, journal: Journal, server_state: Iterable[Packed], heir: Path) -> None:
        """Save now, and move the checkpoint to the job that goes on, unless that has one."""
        self._due = 0.0
        self.save_if_due(journal, server_state)
        if not heir.exists():
            heir.parent.mkdir(parents=True, exist_ok=True)
            self._folder.rename(heir)

    def _needed(self, journal: Journal) -> Iterable[str]:
        return journal.servers_digests() if self._has_sites else journal.digests()

    def _read(self) -> Journal | None:
        if not self._path.exists():
            return None
        checksum, _, text = self._path.read_bytes().partition(b"\n")
        return Journal.model_validate_json(text) if checksum == _checksum(text) else None


def _checksum(text: bytes) -> bytes:
    return sha256(text).hexdigest().encode()
