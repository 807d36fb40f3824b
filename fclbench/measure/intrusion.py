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
        self._seen = False

    def happened(self) -> bool:
        """The last look's verdict holds until the next, so that short runs are marked too."""
        if (now := time.monotonic()) - self._when >= _SECONDS_BETWEEN_LOOKS:
            self._seen = self._look(now)
        return self._seen

    def _look(self, now: float) -> bool:
        foreign_seconds = _foreign_cpu_seconds()
        cores = (foreign_seconds - self._foreign_seconds) / (now - self._when)
        self._when, self._foreign_seconds = now, foreign_seconds
        return (self._cpu and cores > _TOLERATED_CORES) or self._gpu_is_shared()

    def _gpu_is_shared(self) -> bool:
        if self._gpu_id is None:
            return False
        import pynvml

        ours = {process.pid for process in _our_processes()}
        try:
            handle = pynvml.nvmlDeviceGetHandleByUUID(self._gpu_id)
            users = [each.pid for each in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)]
        except pynvml.NVMLError:
            return False  # Not every driver tells.
        if ours.isdisjoint(users):  # Inside a container it gives the host's ids, so only count.
            return len(users) > len(ours)
        return not ours.issuperset(users)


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
