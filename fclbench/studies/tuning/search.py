"""One strategy's search on one scenario: its trials as jobs, and the values that win."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from fclbench.backends.attempt import tidy_up
from fclbench.engine.job import Job
from fclbench.engine.trial import Pause
from fclbench.federation.strategy import Strategy
from fclbench.results.record import Record
from fclbench.spec.run import RunSpec, tuning_seed
from fclbench.spec.values import Plain
from fclbench.studies.tuning.race import DEFAULTS, Race, schedule
from fclbench.studies.tuning.space import edges, points, space_of
from fclbench.studies.tuning.store import Tuned, protocol


@dataclass(frozen=True)
class Ground:
    """Where trials run."""

    data: Path
    """The collection without test images."""
    fingerprint: str
    out: Path
    device: str


class Search:
    """The trials that tune `spec`, each under every one of the tuning `seeds`."""

    def __init__(
        self,
        spec: RunSpec,
        strategy: type[Strategy],
        fixed: Set[str],
        trials: int,
        seeds: Sequence[int],
    ) -> None:
        self.spec, self._strategy, self._budget, self._seeds = spec, strategy, trials, list(seeds)
        self._space = space_of(spec, strategy, fixed)
        self.points = points(self._space, spec.all_settings, trials)
        # Only a task's end decides anything, so scores in between would be wasted.
        scoring: dict[str, Plain] = {} if "eval_every" in fixed else {"eval_every": 0}
        self._specs = [spec.with_values(point | scoring, strategy) for point in self.points]
        self.race = Race(schedule(len(self.points), spec.total_rounds // spec.settings.rounds))
        self.failure: Record | None = None
        """A trial that failed. Unlike divergence that may not recur, so it ends the search."""

    def due(self, ground: Ground) -> dict[int, list[Job]]:
        """The jobs of each trial that is to run the present stage."""
        trials = [] if self.failure else self.race.due
        return {trial: self._jobs(trial, self.race.stage, ground) for trial in trials}

    def advance(self, ground: Ground, records: Mapping[Path, Record]) -> None:
        """Judge the present stage by the records of its jobs."""
        due, following = self.due(ground), self.race.stage + 1
        results = {trial: [records[job.folder] for job in jobs] for trial, jobs in due.items()}
        failures = [run for runs in results.values() for run in runs if run.status == "failed"]
        if failures:
            self.failure = failures[0]
        elif results:
            self.race.report({trial: _accuracy(runs) for trial, runs in results.items()})
            if following < len(self.race.stages):
                for loser in due.keys() - self.race.due:
                    for job in self._jobs(loser, following, ground):
                        tidy_up(job)

    def chosen(self) -> Tuned | None:
        """None if a trial failed, or all diverged."""
        spec, finishers = self.spec, self.race.finishers
        if self.failure or not finishers:
            return None
        best = next(iter(finishers))
        own = {key: value for key, value in spec.all_settings.items() if key == "lr" or "." in key}
        return Tuned(
            scenario=spec.scenario,
            strategy=spec.strategy,
            values=self.points[best],
            edges=edges(self._space, self.points[best], self.points),
            accuracy=finishers[best],
            default_accuracy=finishers.get(DEFAULTS),
            trials=self._budget,
            seeds=self._seeds,
            held={key: value for key, value in own.items() if key not in self._space},
            protocol=protocol(spec),
            scenario_version=spec.scenario_version,
            data_fingerprint=spec.data_fingerprint,
            strategy_digest=spec.strategy_digest,
        )

    def _jobs(self, trial: int, stage: int, ground: Ground) -> list[Job]:
        jobs = []
        for seed in self._seeds:
            terms = {"seed": tuning_seed(seed), "data_fingerprint": ground.fingerprint}
            spec = self._specs[trial].model_copy(update=terms)
            home = spec.folder(ground.out / "trials")
            # A stage has a folder of its own, so it is locked, resumed and reused as any run is.
            job, *later = (
                Job(spec, self._strategy, ground.data, home / f"task{each.tasks}", ground.device)
                for each in self.race.stages[stage:]
            )
            pause = Pause(self.race.stages[stage].tasks, later[0].checkpoint) if later else None
            jobs.append(replace(job, pause=pause))
        return jobs


def _accuracy(runs: Sequence[Record]) -> float | None:
    accuracies = [run.metrics.accuracy for run in runs if run.metrics.accuracy is not None]
    return fmean(accuracies) if len(accuracies) == len(runs) else None
