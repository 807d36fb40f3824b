"""Tuning: the same search for every chosen strategy, on each chosen scenario."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from fclbench.data.collection import Collection
from fclbench.data.prepare import prepare
from fclbench.data.tasks import form_tasks
from fclbench.data.validation import prepare_validation
from fclbench.errors import InputError
from fclbench.files import require_writable
from fclbench.models.registry import fetch_weights
from fclbench.results.record import Status
from fclbench.spec.scenario import DEFAULT_PROFILE
from fclbench.spec.settings import Settings
from fclbench.studies.estimate import Load, describe_plan
from fclbench.studies.plan import Contest, plan, specs
from fclbench.studies.run import execute
from fclbench.studies.selection import ScenarioChoice, StrategyChoice
from fclbench.studies.site import Site
from fclbench.studies.skips import OnSkip
from fclbench.studies.tuning import DEFAULT_TRIALS, MOST_TRIALS
from fclbench.studies.tuning.progress import TrialProgress
from fclbench.studies.tuning.race import share_of_cost
from fclbench.studies.tuning.search import Ground, Search
from fclbench.studies.tuning.store import Tuned, write_tuned
from fclbench.text import printable


@dataclass(frozen=True)
class Outcome:
    scenario: str
    profile: str
    strategy: str
    status: Status
    """`diverged` if every trial did, and `failed` if one did."""
    tuned: Tuned | None = None
    error: str | None = None


def tune(
    scenario: ScenarioChoice,
    strategy: StrategyChoice,
    *,
    trials: int = DEFAULT_TRIALS,
    profile: str = DEFAULT_PROFILE,
    seeds: Iterable[int] | int = (0,),
    settings: Mapping[str, Any] | None = None,
    data_dir: str | Path | None = None,
    out: str | Path = "results",
    device: str = "auto",
    workers: int | None = None,
    backend: str = "local",
    dry_run: bool = False,
    no_raw_images: bool = False,
    on_skip: OnSkip | None = None,
) -> list[Outcome]:
    """Do what `fclbench tune` does: store under `out` the values that `run` will then use.

    The keywords are those of `run`. Each of `seeds` numbers a tuning seed, which no run can take.
    """
    if (
        isinstance(trials, bool)
        or not isinstance(trials, Integral)
        or not 0 < trials <= MOST_TRIALS
    ):
        raise InputError(f"trials = {trials!r}: give a whole number from 1 to {MOST_TRIALS:,}.")
    trials = int(trials)
    contests = plan(
        scenario,
        strategy,
        profile,
        seeds,
        settings or {},
        no_raw_images=no_raw_images,
        on_skip=on_skip,
    )
    site = Site.checked(
        contests, data_dir=data_dir, out=out, device=device, workers=workers, backend=backend
    )
    if dry_run:
        print(describe_plan(contests, site, partial(_loads, site, trials), is_tuning=True))
        return []
    require_writable(site.out, "Choose another --out.")
    prepared = [prepare_searches(contest, site, trials) for contest in contests]
    outcomes = []
    with site.reserved():
        for ground, searches in prepared:
            run_searches(ground, searches, site)
            outcomes += [_conclude(search, site.out) for search in searches]
    return outcomes


def prepare_searches(contest: Contest, site: Site, trials: int) -> tuple[Ground, list[Search]]:
    """This is where data and weights are fetched."""
    data = prepare(contest.scenario.source, contest.settings.image_size, site.data_dir)
    whole = Collection.open(data)
    contest = contest.fitted(whole)
    searches = _searches(contest, whole.fingerprint, site, trials)
    data = prepare_validation(data, contest.settings.image_size)
    rows = Collection.open(data)
    _require_enough_images(rows, contest.settings)
    fetch_weights(contest.settings)
    return Ground(data, rows.fingerprint, site.out.absolute(), site.device), searches


def run_searches(ground: Ground, searches: Sequence[Search], site: Site) -> None:
    """Stage by stage, with the trials of all strategies side by side."""
    while due := [(s, trial, jobs) for s in searches for trial, jobs in s.due(ground).items()]:
        grid = [job for _, _, jobs in due for job in jobs]
        values = {job.folder: search.points[trial] for search, trial, jobs in due for job in jobs}
        records = execute(grid, site, partial(TrialProgress, values))
        for search in searches:
            search.advance(ground, dict(zip(values, records, strict=True)))


def _searches(contest: Contest, fingerprint: str, site: Site, trials: int) -> list[Search]:
    runs = specs(replace(contest, seeds=[0]), fingerprint, site.device, site.out, tuned=False)
    return [Search(spec, strategy, contest.fixed, trials, contest.seeds) for spec, strategy in runs]


def _require_enough_images(rows: Collection, settings: Settings) -> None:
    for number, task in enumerate(form_tasks(rows, settings), 1):
        if not len(task.train) or not len(task.test):
            raise InputError(
                f"Task {number} of {rows.name} ({printable(task.name)}) has too few training "
                "images to hold a fifth of them out for tuning. Add images, or run it untuned."
            )


def _conclude(search: Search, out: Path) -> Outcome:
    outcome = partial(Outcome, search.spec.scenario, search.spec.profile, search.spec.strategy)
    if search.failure:
        return outcome("failed", error=search.failure.error)
    if tuned := search.chosen():
        write_tuned(out, tuned)
        return outcome("complete", tuned)
    return outcome("diverged")


def _loads(site: Site, trials: int, contest: Contest, fingerprint: str) -> Iterator[Load]:
    searches = _searches(contest, fingerprint, site, trials)
    for entrant, search in zip(contest.entrants, searches, strict=True):
        count = len(search.points) * len(contest.seeds)
        yield Load(entrant, count, share=share_of_cost(search.race.stages))
