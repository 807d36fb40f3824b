"""Noticing another program on a metered device, whose energy the meter would charge to us."""

import time
from contextlib import suppress

import psutil

_SECONDS_BETWEEN_LOOKS = 2.0
_TOLERATED_CORES = 0.25  # A desktop's background, and the error of the kernel's counters.


class Intrusion:
    def __init__(self, cpu: bool, gpu_id: str | None) -> None:
        self._cpu, self._gpu_id = cpu, gpu_id
        self._when, self._foreign_seconds = time.monotonic(), _foreign_cpu_seconds()

    def happened(self) -> bool:
        now = time.monotonic()
        if now - self._when < _SECONDS_BETWEEN_LOOKS:
            return False
        foreign_seconds = _foreign_cpu_seconds()
        cores = (foreign_seconds - self._foreign_seconds) / (now - self._when)
        self._when, self._foreign_seconds = now, foreign_seconds
        return (self._cpu and cores > _TOLERATED_CORES) or self._gpu_is_shared()

    def _gpu_is_shared(self) -> bool:
        if self._gpu_id is None:
            return False
        import pynvml

        handle = pynvml.nvmlDeviceGetHandleByUUID(self._gpu_id)
        # Counted, not matched, because inside a container the driver reports the host's ids.
        return len(pynvml.nvmlDeviceGetComputeRunningProcesses(handle)) > len(_our_processes())


def _our_processes() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def _foreign_cpu_seconds() -> float:
    machine = psutil.cpu_times()
    seconds = machine.user + machine.nice + machine.system
    for process in _our_processes():
        with suppress(psutil.NoSuchProcess):
            own = process.cpu_times()
            seconds -= own.user + own.system + own.children_user + own.children_system
    return seconds
