"""Data and weights, which a node receives once and keeps in its cache for later commands."""

import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fclbench.backends.ray.failures import NodeUnfitError
from fclbench.backends.ray.transfer import Manifest, manifest
from fclbench.data.collection import CHECKSUM, Collection, is_intact
from fclbench.files import cache_dir
from fclbench.models import weights


@dataclass(frozen=True)
class Parcel(ABC):
    title: str
    digest: str
    source: Path
    """Its folder on the driver."""
    files: Manifest

    @abstractmethod
    def _home(self) -> Path:
        """Its folder on a node."""

    @abstractmethod
    def _is_in(self, folder: Path) -> bool: ...

    def find(self) -> Path | None:
        """This machine's copy, if it has one that is intact."""
        return self._home() if self._is_in(self._home()) else None

    def keep(self, arrived: Path) -> Path:
        if not self._is_in(arrived):
            raise NodeUnfitError(f"{self.title} arrived damaged.")
        home = self._home()
        home.mkdir(parents=True, exist_ok=True)
        # File by file, since nodes that share a disk may all be doing this, or reading them.
        for name in self.files:
            (arrived / name).replace(home / name)
        shutil.rmtree(arrived)
        return home


class DataParcel(Parcel):
    @classmethod
    def of(cls, folder: Path) -> Self:
        title, digest = Collection.open(folder).name, (folder / CHECKSUM).read_text()
        return cls(title, digest, folder.absolute(), manifest(folder, "*"))

    def find(self) -> Path | None:
        """The driver's own folder serves its own machine, and those that share its disk."""
        return self.source if self._is_in(self.source) else super().find()

    def _home(self) -> Path:
        return cache_dir() / "received" / self.digest

    def _is_in(self, folder: Path) -> bool:
        return is_intact(folder) and (folder / CHECKSUM).read_text() == self.digest


class WeightsParcel(Parcel):
    @classmethod
    def of(cls, file: Path) -> Self:
        files = manifest(file.parent, file.name)
        return cls("the pretrained weights", weights.digest(file), file.parent, files)

    def _home(self) -> Path:
        return weights.received(self.digest).parent

    def _is_in(self, folder: Path) -> bool:
        file = folder / weights.FILE
        return file.is_file() and weights.digest(file) == self.digest
