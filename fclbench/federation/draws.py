"""Random numbers come from the CPU, so that they are the same on every device."""

from collections.abc import Callable

import torch
from torch import Tensor

Draw = Callable[[], Tensor]
"""Gives new random numbers on the CPU at each call, always in one shape."""

Feed = Callable[[Draw], Tensor]
"""Brings a draw's numbers to the device."""


def upload(numbers: Tensor, device: torch.device) -> Tensor:
    """Unlike a plain `to`, this does not wait for the work that a CUDA device has queued."""
    if device.type == "cuda":
        return numbers.pin_memory().to(device, non_blocking=True)
    return numbers.to(device)
