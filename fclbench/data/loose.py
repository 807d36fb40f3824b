"""Images that belong to no collection, such as those that a trained model is asked about."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fclbench.data.images import UnreadableError, to_pixels, unreadable
from fclbench.data.listing import is_image, walk
from fclbench.data.table import Pixels
from fclbench.data.wording import some
from fclbench.errors import InputError

BATCH_SIZE = 64


def load_images(paths: Sequence[Path], image_size: int) -> Iterator[tuple[list[Path], Pixels]]:
    """Batches of files, and of the images in folders, with their pixels as N × S × S × 3.

    From the first unreadable image on, no batch comes: only the error that lists them all.
    """
    files = [file for path in paths for file in _images_at(path)]
    if not files:
        raise InputError(f"There are no images in {some(list(map(str, paths)))}. Check the path.")
    faults = []
    for start in range(0, len(files), BATCH_SIZE):
        batch, images = files[start : start + BATCH_SIZE], []
        for file in batch:
            try:
                images.append(to_pixels(file, image_size))
            except UnreadableError as error:
                faults.append((str(file), str(error)))
        if not faults:
            yield batch, np.stack(images)
    if faults:
        raise unreadable(faults)


def _images_at(path: Path) -> list[Path]:
    return [path / each for each in walk(path) if is_image(each)] if path.is_dir() else [path]
