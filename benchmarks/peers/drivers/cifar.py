"""Split-CIFAR-100 as the peers see it: arrays that were decoded before any clock started."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from benchmarks.peers.drivers.jobs import TASK_CLASSES, FedAvgJob

Split = Literal["train", "test"]
Labelled = tuple[NDArray[np.uint8], NDArray[np.int64]]
"""N×32×32×3 bytes, and each image's class."""


def files(folder: str | Path, split: Split) -> tuple[Path, Path]:
    return Path(folder, f"{split}-pixels.npy"), Path(folder, f"{split}-labels.npy")


def load(folder: str, split: Split) -> Labelled:
    pixels, labels = (np.asarray(np.load(file, mmap_mode="r")) for file in files(folder, split))
    return pixels, labels


def clients_images(job: FedAvgJob, task: int, clients: range) -> list[Labelled]:
    """The training images of these clients, to whom a task's are dealt in turn."""
    pixels, labels = load(job.arrays, "train")
    rows = np.flatnonzero(labels // TASK_CLASSES == task)[: job.max_train]
    hands = (rows[client :: job.clients] for client in clients)
    return [(pixels[hand], labels[hand]) for hand in hands]


def held_out_images(job: FedAvgJob, task: int) -> Labelled:
    pixels, labels = load(job.arrays, "test")
    rows = labels // TASK_CLASSES == task
    return pixels[rows], labels[rows]
