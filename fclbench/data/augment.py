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
    rows, values = _windows(side, margin, channels, device)
    draw = partial(torch.randint, len(rows) * len(values), (count,), generator=rng)
    draws = feed(draw) if feed else draw().to(device)

    padded = F.pad(pixels, (0, 0, margin, margin, margin, margin))
    lines = padded.reshape(count * padded.shape[1], -1)
    # Rows first, since whole rows are copied at the speed of memory.
    starts = torch.arange(0, len(lines), padded.shape[1], device=device)
    chosen = rows.index_select(0, draws % len(rows)).add_(starts[:, None])
    strips = lines.index_select(0, chosen.view(-1)).view(count, side, -1)
    columns = values.index_select(0, draws // len(rows)).expand(count, side, -1)
    return strips.gather(2, columns).view(pixels.shape)


@cache
def _windows(side: int, margin: int, channels: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The padded rows for each shift, and a row's values for each, plain and then mirrored."""
    rows = torch.arange(2 * margin + 1)[:, None] + torch.arange(side)
    values = torch.cat([rows, rows.flip(1)])[..., None] * channels + torch.arange(channels)
    return rows.to(device), values.view(len(values), 1, -1).to(device)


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
