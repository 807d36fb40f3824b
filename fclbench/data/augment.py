"""Whole batches of uint8 images to network inputs, with no Python per image."""

from collections.abc import Callable
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def crop_and_flip(
    pixels: Tensor,
    rng: torch.Generator,
    feed: Callable[[Callable[[], Tensor]], Tensor] | None = None,
) -> Tensor:
    """Shift each N×S×S×3 image by up to S/8 pixels, padding with black, and mirror half.

    `feed(draw)`, if given, takes the place of `draw().to(pixels.device)`.
    """
    count, side, _, channels = pixels.shape
    margin, device = side // 8, pixels.device
    shifts = 2 * margin + 1
    draw = partial(torch.randint, 2 * shifts * shifts, (count, 1), generator=rng)
    draws = feed(draw) if feed else draw().to(device)
    top, left, mirrored = draws % shifts, draws // shifts % shifts, draws >= shifts * shifts

    padded = F.pad(pixels, (0, 0, margin, margin, margin, margin))
    steps = torch.arange(side, device=device)
    # Rows first, since whole rows are copied at the speed of memory.
    rows = torch.arange(count, device=device)[:, None] * padded.shape[1] + top + steps
    strips = padded.flatten(0, 1).flatten(1).index_select(0, rows.flatten()).view(count, side, -1)
    columns = torch.where(mirrored, steps.flip(0), steps) + left
    values = columns[..., None] * channels + torch.arange(channels, device=device)
    return strips.gather(2, values.view(count, 1, -1).expand(-1, side, -1)).view(pixels.shape)


def as_inputs(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    """What a network takes: images normalised, and N×D feature vectors as they are."""
    return pixels.to(dtype, copy=True) if pixels.ndim == 2 else normalise(pixels, dtype)


def normalise(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    """N×S×S×3 bytes as N×3×S×S standardised floats, laid out channels-last."""
    scale, offset = _row_constants(pixels.shape[2], dtype, pixels.device)
    rows = pixels.flatten(2).to(dtype).mul_(scale).add_(offset)
    return rows.view(pixels.shape).permute(0, 3, 1, 2)


@cache
def _row_constants(side: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    # As long as a row, because broadcasting over three channels is not vectorised.
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], dtype=dtype).repeat(1, side).to(device)
    return 1 / (255 * std), -mean / std
