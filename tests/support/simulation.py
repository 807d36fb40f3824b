"""A machine on which time passes, and energy is used, only by the image."""

import multiprocessing
import time

from fclbench import Strategy
from fclbench.backends.local import LocalExecutor
from fclbench.measure.meter import JOULES_PER_KWH, Hardware

WATTS = 8.0
METERED = Hardware("simulated", None, 0.5, is_metered=True)
UNMETERED = Hardware("simulated", WATTS, 0.5, is_metered=False)


class Machine:
    """Each process has its own clock. The meter is common to all that are forked from this one."""

    def __init__(self, monkeypatch):
        self._seconds = 0.0
        self._counter, self._last = multiprocessing.Value("d"), 0.0
        self.is_disturbed = False
        monkeypatch.setattr(time, "perf_counter", lambda: self._seconds)
        monkeypatch.setattr(time, "process_time", lambda: self._seconds)
        monkeypatch.setattr(Working, "machine", self)

    @property
    def joules(self):
        return self._counter.value

    def work(self, seconds):
        self._seconds += seconds
        with self._counter.get_lock():
            self._counter.value += WATTS * seconds

    def read(self):
        before, self._last = self._last, self.joules
        return self._last - before

    def was_disturbed(self):
        return self.is_disturbed

    def execute(self, jobs, hardware=METERED, workers=1, on_progress=lambda job, rounds: None):
        executor = LocalExecutor(
            workers, hardware, self if hardware.is_metered else None, on_progress
        )
        records = {job.folder: record for job, record in executor.execute(jobs)}
        return [records[job.folder] for job in jobs]


class Working(Strategy):
    """Takes a second to train on an image, and a quarter of one to score it."""

    machine = None

    def loss(self, client, batch):
        self.machine.work(len(batch))
        return super().loss(client, batch)

    def predict(self, client, x, task):
        self.machine.work(len(x) / 4)
        return super().predict(client, x, task)


def joules(record):
    return record.metrics.kwh * JOULES_PER_KWH
