"""Images and feature vectors in the forms that Python programs hold them."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fclbench.data.table import RawImage, Vectors
from fclbench.errors import InputError

_CHANNELS = (1, 3, 4)


def as_array(values: Any) -> NDArray[Any]:
    """An array, from a tensor on any device too. Rows of unequal lengths give one of objects."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        values = tensor.float() if tensor.is_floating_point() else tensor
    try:
        return np.asarray(values)
    except ValueError:
        return np.fromiter(values, object)


def as_vectors(column: Any, title: str) -> Vectors | None:
    """The column as feature vectors, if its first row is one."""
    if not len(column) or np.ndim(column[0]) != 1:
        return None
    rows = column if isinstance(column, np.ndarray) else [as_array(row) for row in column]
    values = as_array(rows)
    if values.dtype.kind == "O":
        values = as_array(values.tolist())
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError(f"The feature vectors in column {title!r} must be numbers, equally many.")
    with np.errstate(over="ignore"):
        vectors = values.astype(np.float32, copy=False)
    if len(flawed := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        raise InputError(
            f"Column {title!r} holds NaN or infinity in row {flawed[0]}, and in "
            f"{len(flawed) - 1:,} more. Fill in these values, or remove the rows."
        )
    return vectors


def as_image(value: Any, place: str) -> RawImage:
    """A file, its contents, or pixels as H × W or H × W × C bytes."""
    if isinstance(value, Mapping):  # An image of a `datasets.Dataset`.
        value = value.get("bytes") or value.get("path")
    if value is None or isinstance(value, bytes):
        return value or b""
    if isinstance(value, str | PathLike):
        return Path(value).absolute()
    if hasattr(value, "getexif"):
        return _from_pillow(value, place)
    pixels = as_array(value)
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    is_shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in _CHANNELS)
    if not is_shaped or not pixels.size or pixels.dtype.kind not in "biuf":
        raise InputError(
            f"{place} is no image. Give H × W, H × W × C or C × H × W numbers, "
            "with 1, 3 or 4 channels."
        )
    return pixels if pixels.dtype == np.uint8 else _as_bytes(pixels, place)


def _from_pillow(image: Any, place: str) -> RawImage:
    from fclbench.data.images import UnreadableError, upright_rgb  # Loads Pillow.

    try:
        return np.asarray(upright_rgb(image.copy()))
    except (UnreadableError, OSError, ValueError) as error:
        raise InputError(f"{place} cannot be read: {error}.") from None


def _as_bytes(pixels: NDArray[Any], place: str) -> RawImage:
    white = 255 if pixels.dtype.kind in "iu" else 1
    if not 0 <= pixels.min() <= pixels.max() <= white:
        raise InputError(
            f"{place} has values from {pixels.min():.3g} to {pixels.max():.3g}. Give integers from "
            "0 to 255 or floats from 0 to 1, not normalised."
        )
    return np.asarray(np.rint(pixels * (255 / white)), np.uint8)
