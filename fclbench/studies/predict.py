"""Labelling new images with a kept model."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from fclbench.data.images import UnreadableError, to_pixels, unreadable
from fclbench.data.listing import images_in, spelled
from fclbench.data.objects import as_array, as_image, as_vectors
from fclbench.data.wording import some
from fclbench.errors import InputError
from fclbench.studies.predictor import Predictor
from fclbench.studies.selection import StrategyChoice

_VALUES_PER_PASS = 2**20


def predict(
    run: str | Path,
    images: str | Path | Iterable[str | Path] | ArrayLike,
    *,
    task: str | None = None,
    client: str | None = None,
    strategy: StrategyChoice | None = None,
) -> pd.DataFrame:
    """The `label` and `confidence` that a run's model gives each image.

    `images` are files and folders, which the column `file` names, or else rows in memory.
    """
    predictor = Predictor(run, task, client, strategy)
    settings, names = predictor.card.settings, predictor.card.class_names
    rows = _rows(images)
    if settings.inputs:
        files, batches = [], _vector_batches(rows, settings.inputs)
    else:
        files = _files(rows)
        batches = _image_batches(files or rows, settings.image_size)
    with torch.no_grad():
        confidence, label = torch.cat([predictor(torch.tensor(each)) for each in batches]).max(1)
    columns = {"label": [names[each] for each in label.tolist()], "confidence": confidence}
    return pd.DataFrame(({"file": [spelled(str(f)) for f in files]} if files else {}) | columns)


def _rows(images: Any) -> Any:
    if hasattr(images, "column_names"):
        raise InputError('Give the column that holds the images, as in dataset["image"].')
    if isinstance(images, str | bytes) or not isinstance(images, Iterable):
        return [images]
    rows = as_array(images) if hasattr(images, "ndim") else list(images)
    if not len(rows):
        raise InputError("There is nothing to label. Give at least one image.")
    return rows


def _files(rows: Any) -> list[Path]:
    """The files, and the images in the folders, if all rows are paths."""
    if not all(isinstance(row, str | PathLike) for row in rows):
        return []
    files = []
    for path in (Path(row).expanduser() for row in rows):
        files += [path / each for each in images_in(path)] if path.is_dir() else [path]
    if not files:
        raise InputError(f"There are no images in {some(list(map(str, rows)))}. Check the path.")
    return files


def _vector_batches(rows: Any, inputs: int) -> Iterator[NDArray[Any]]:
    vectors = as_vectors(rows, "images")
    if vectors is None or vectors.shape[1] != inputs:
        raise InputError(f"This model takes feature vectors: give fclbench.predict N × {inputs}.")
    step = max(1, _VALUES_PER_PASS // inputs)
    yield from np.split(vectors, range(step, len(vectors), step))


def _image_batches(rows: Any, size: int) -> Iterator[NDArray[Any]]:
    """From the first unreadable image on, no batch comes: only the error that lists them all."""
    if getattr(rows, "ndim", 0) == 3 and {rows.shape[0], rows.shape[2]} & {3, 4}:
        raise InputError(
            f"An array of shape {rows.shape} may be one colour image or several gray ones. "
            "Give a list of images."
        )
    step, faults = max(1, _VALUES_PER_PASS // (3 * size**2)), []
    for start in range(0, len(rows), step):
        images = []
        for number, row in enumerate(rows[start : start + step], start):
            place = str(row) if isinstance(row, str | PathLike) else f"Row {number}"
            try:
                images.append(to_pixels(as_image(row, place), size))
            except UnreadableError as error:
                faults.append((place, str(error)))
        if not faults:
            yield np.stack(images)
    if faults:
        raise unreadable(faults)
