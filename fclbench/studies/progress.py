"""What a grid shows while it runs: a bar for the whole, one for each run, and a line at its end."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from rich.progress import TaskID

from fclbench.engine.job import Job
from fclbench.results.record import Record
from fclbench.studies.estimate import time_in_all
from fclbench.studies.labels import distinctions
from fclbench.studies.site import Site
from fclbench.terminal import progress_bars, say
from fclbench.text import printable

_SECONDS_BETWEEN_FRAMES = 0.2


class GridProgress:
    tells_of_resuming = True

    def __init__(self, jobs: Sequence[Job], grid: Sequence[Job] = ()) -> None:
        """A label holds what sets its job apart in `grid`, which has the finished ones too."""
        suffixes = distinctions((job.spec.label, job.spec.all_settings) for job in grid)
        self._suffixes = {job.folder: each for job, each in zip(grid, suffixes, strict=True)}
        self._bars, self._jobs, self._finished = progress_bars(), jobs, 0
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

    def announce(self, seconds: Mapping[Path, float], workers: int, site: Site) -> None:
        """State the estimated time, given that of each run on one worker."""
        jobs, count = self._jobs, len(self._jobs)
        if len(seconds) == count:
            workers = min(workers, sum(job.spec.settings.clients for job in jobs))
            estimate = time_in_all(sum(seconds.values()), workers, site)
            say(f"{count:,} run{'s' * (count > 1)} to do: {estimate}.")

    def label(self, job: Job) -> str:
        return job.spec.label + self._suffixes.get(job.folder, "")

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
            outcome = f"{', '.join(_figures(record))} in {record.metrics.seconds:.1f} s"
        say(f"[{self._finished}/{len(self._jobs)}] {printable(self.label(job))}: {outcome}")


def _figures(record: Record) -> Iterator[str]:
    """Those of a board's row that are defined, and would not be withheld."""
    for name in ("accuracy", "forgetting", "disparity"):
        if (value := getattr(record.metrics, name)) is not None:
            yield f"{name} {value:z.1%}"
    if record.energy and not record.energy.disturbed:
        yield f"{record.metrics.kwh:.2e} kWh"
