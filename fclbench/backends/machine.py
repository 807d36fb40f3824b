"""Which device to train on, and with how many workers."""

import re

import torch

from fclbench.errors import InputError
from fclbench.spec.settings import Settings

_MOST_WORKERS = 1_024


def choose_device(name: str) -> str:
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    device = re.sub("^cuda$", "cuda:0", name.strip().lower())
    if device == "auto":
        return present[0]
    if device not in present:
        raise InputError(
            f"There is no device {name!r} here. Choose from: auto, {', '.join(present)}."
        )
    return device


def require_support(device: str, settings: Settings) -> None:
    if device == "mps" and settings.precision == "float64":
        raise InputError("MPS has no float64. Use --device cpu, or another precision.")


def choose_workers(given: int | None, device: str, threads: int) -> int:
    """By default every core that this process may use, or one process for an accelerator."""
    if given is None:
        from loky import cpu_count  # It respects a container's limit.

        return max(1, cpu_count() // threads) if device == "cpu" else 1
    if not isinstance(given, int) or not 1 <= given <= _MOST_WORKERS:
        raise InputError(f"workers = {given!r}: give a whole number from 1 to {_MOST_WORKERS:,}.")
    return given
