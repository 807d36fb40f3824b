"""What a grid shows while it runs: a bar for the whole, one for each run, and a line at its end."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from rich.progress import TaskID

from fclbench.engine.job import Job
from fclbench.results.record import Record
from fclbench.terminal import progress_bars, say
from fclbench.text import printable

_SECONDS_BETWEEN_FRAMES = 0.2


class GridProgress:
    tells_of_resuming = True

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._bars, self._runs, self._finished = progress_bars(), len(jobs), 0
        self._total = sum(job.strategy.passes * job.last_round for job in jobs)
        self._whole = self._bars.add_task(
            f"all {len(jobs)} runs", total=self._total, visible=len(jobs) > 1
        )
        self._each: dict[Path, tuple[TaskID, int]] = {}
        self._drawn = 0.0

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def label(self, job: Job) -> str:
        return job.spec.label

    def advance(self, job: Job, rounds_done: int) -> None:
        if job.folder not in self._each:
            label = printable(self.label(job))
            bar = self._bars.add_task(label, total=job.last_round, completed=rounds_done)
            self._each[job.folder] = bar, rounds_done
            if rounds_done:
                # Taken off the total, since rounds done earlier say nothing of the speed.
                self._total -= job.strategy.passes * rounds_done
                self._bars.update(self._whole, total=self._total)
            if rounds_done and self.tells_of_resuming:
                say(f"{label}: resuming after round {rounds_done} of {job.last_round}")
        bar, before = self._each[job.folder]
        self._each[job.folder] = bar, rounds_done
        self._bars.update(bar, completed=rounds_done)
        self._bars.update(self._whole, advance=job.strategy.passes * (rounds_done - before))
        if time.monotonic() - self._drawn > _SECONDS_BETWEEN_FRAMES:
            self._bars.refresh()
            self._drawn = time.monotonic()

    def finish(self, job: Job, record: Record) -> None:
        bar, rounds_done = self._each.pop(job.folder, (None, 0))
        if bar is not None:
            self._bars.remove_task(bar)
        rest = job.last_round - rounds_done
        self._bars.update(self._whole, advance=job.strategy.passes * rest)
        self._finished += 1
        outcome = f"{record.status}. {record.error}"
        if record.status == "complete":
            outcome = f"accuracy {record.metrics.accuracy:.1%} in {record.metrics.seconds:.1f} s"
        say(f"[{self._finished}/{self._runs}] {printable(self.label(job))}: {outcome}")
