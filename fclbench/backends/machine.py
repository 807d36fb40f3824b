"""Which device to train on, and with how many workers."""

import re
from functools import cache
from pathlib import Path

import psutil
import torch

from fclbench.errors import InputError
from fclbench.spec.settings import Settings

_MOST_WORKERS = 1_024
MOST_PER_GPU = 4
_BYTES_PER_PROCESS = 2**27
_BYTES_PER_CUDA_CONTEXT = 2**30
_HOST_BYTES_PER_CUDA_PROCESS = 2**31
_CONTAINER_LIMITS = [
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
]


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


def require_workers(given: object) -> None:
    if given is not None and not (isinstance(given, int) and 1 <= given <= _MOST_WORKERS):
        raise InputError(f"workers = {given!r}: give a whole number from 1 to {_MOST_WORKERS:,}.")


def default_workers(device: str, threads: int, need: int) -> int:
    """As many as the cores allow and the memory holds, if each needs so many bytes to train."""
    if device == "mps":
        return 1
    if device == "cpu":
        # Twice, because a run's last calls may crowd the cores with further processes.
        fit = free_memory() // (2 * (_BYTES_PER_PROCESS + need))
    else:
        on_device = torch.cuda.mem_get_info(device)[0] // (_BYTES_PER_CUDA_CONTEXT + need)
        fit = min(on_device, free_memory() // _HOST_BYTES_PER_CUDA_PROCESS, MOST_PER_GPU)
    return max(min(usable_cores() // threads, fit), 1)


@cache
def usable_cores() -> int:
    from loky import cpu_count  # It respects affinity and a container's limit.

    return int(cpu_count())


def free_memory() -> int:
    limits = (path.read_text().strip() for path in _CONTAINER_LIMITS if path.is_file())
    return min([psutil.virtual_memory().available, *(int(n) for n in limits if n.isdigit())])
