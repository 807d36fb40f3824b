"""Labelling new images with a kept model."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from fclbench.data.images import to_pixels
from fclbench.data.loose import load_images
from fclbench.data.objects import as_array, as_image, as_vectors
from fclbench.errors import InputError
from fclbench.spec.settings import Settings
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
    tables = []
    for files, pixels in _batches(images, settings):
        parts = torch.tensor(pixels).split(max(_VALUES_PER_PASS // pixels[0].size, 1))
        with torch.no_grad():
            confidence, label = torch.cat([predictor(part) for part in parts]).max(1)
        columns = {"label": [names[each] for each in label.tolist()], "confidence": confidence}
        tables.append(pd.DataFrame(({"file": list(map(str, files))} if files else {}) | columns))
    return pd.concat(tables, ignore_index=True)


def _batches(images: Any, settings: Settings) -> Iterator[tuple[list[Path], NDArray[Any]]]:
    is_single = isinstance(images, str | PathLike)
    rows = [images] if is_single else as_array(images) if hasattr(images, "ndim") else list(images)
    if not len(rows):
        raise InputError("There is nothing to label. Give at least one image.")
    if settings.inputs:
        vectors = as_vectors(rows, "images")
        if vectors is None or vectors.shape[1] != settings.inputs:
            raise InputError(
                f"This model takes feature vectors: give fclbench.predict N × {settings.inputs}."
            )
        yield [], vectors
    elif isinstance(rows[0], str | PathLike):
        yield from load_images([Path(each).expanduser() for each in rows], settings.image_size)
    else:
        raw = (as_image(row, f"Row {number}") for number, row in enumerate(rows))
        yield [], np.stack([to_pixels(image, settings.image_size) for image in raw])
