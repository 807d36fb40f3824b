"""What a stage of trials shows while it runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fclbench.engine.job import Job
from fclbench.results.differences import spelt
from fclbench.studies.progress import GridProgress
from fclbench.studies.site import Site
from fclbench.studies.tuning.space import Point


class TrialProgress(GridProgress):
    tells_of_resuming = False  # Every stage but the first resumes.

    def __init__(self, values: Mapping[Path, Point], jobs: Sequence[Job]) -> None:
        super().__init__(jobs)
        self._values = values

    def announce(self, seconds: Mapping[Path, float], workers: int, site: Site) -> None:
        """A stage's time would pass for the whole search's, which `--dry-run` gives."""

    def label(self, job: Job) -> str:
        spec, values = job.spec, spelt(self._values[job.folder]) or "defaults"
        tasks = job.last_round // spec.settings.rounds
        return f"{spec.scenario} {spec.strategy} ({values}) to task {tasks}"
