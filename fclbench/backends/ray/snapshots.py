"""Checkpoints on their way from a node to the driver. Only files that are new travel."""

from pathlib import Path

from fclbench.backends.ray.transfer import Manifest, manifest

_JOURNAL = "journal"


def stamp(checkpoint: Path) -> tuple[int, int] | None:
    """What changes with every save."""
    try:
        status = (checkpoint / _JOURNAL).stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns


def take(checkpoint: Path, snapshot: Path) -> None:
    """Links suffice, since a checkpoint's files are replaced and never changed."""
    for name in manifest(checkpoint):
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / name).hardlink_to(checkpoint / name)


def lacking(checkpoint: Path, snapshot: Manifest) -> Manifest:
    """All but the journal are named by their contents."""
    held = manifest(checkpoint)
    return {n: size for n, size in snapshot.items() if n == _JOURNAL or held.get(n) != size}


def adopt(checkpoint: Path, snapshot: Manifest, arrived: Path) -> None:
    """In such an order that a whole checkpoint, the old or the new, is there at every moment."""
    for name in sorted(manifest(arrived), key=lambda name: name == _JOURNAL):
        (checkpoint / name).parent.mkdir(parents=True, exist_ok=True)
        (arrived / name).replace(checkpoint / name)
    for name in manifest(checkpoint).keys() - snapshot.keys():
        (checkpoint / name).unlink()
