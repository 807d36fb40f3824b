"""Sweeping: one grid of runs over every combination of some settings' values."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from fclbench.errors import InputError
from fclbench.results.record import Record
from fclbench.spec.scenario import DEFAULT_PROFILE, Values, flatten
from fclbench.studies.plan import Contest, plan
from fclbench.studies.run import run_contests
from fclbench.studies.selection import ScenarioChoice, StrategyChoice, select
from fclbench.studies.site import Site
from fclbench.studies.skips import OnSkip, without_image_keepers
from fclbench.terminal import say

_MOST_COMBINATIONS, _MOST_RUNS = 1_000, 10_000


def sweep(
    scenario: ScenarioChoice,
    strategy: StrategyChoice,
    *,
    settings: Mapping[str, Any],
    profile: str = DEFAULT_PROFILE,
    seeds: Iterable[int] | int = (0,),
    data_dir: str | Path | None = None,
    out: str | Path = "results",
    device: str = "auto",
    workers: int | None = None,
    backend: str = "local",
    keep_model: bool = False,
    tuned: bool = False,
    dry_run: bool = False,
    no_raw_images: bool = False,
    on_skip: OnSkip | None = None,
) -> list[Record]:
    """As `run`, for every combination of the values of those `settings` that hold several.

    Tuned values serve one protocol, and would bend a curve at that point alone. So either no run
    takes them, or with `tuned` every run must.
    """
    contests = plan_sweep(scenario, strategy, profile, seeds, settings, no_raw_images, on_skip)
    site = Site.checked(
        contests, data_dir=data_dir, out=out, device=device, workers=workers, backend=backend
    )
    results = run_contests(contests, site, keep_model=keep_model, tuned=tuned, dry_run=dry_run)
    records = [record for records in results for record in records]
    return without_image_keepers(records, on_skip) if no_raw_images else records


def plan_sweep(
    scenario: ScenarioChoice,
    strategy: StrategyChoice,
    profile: str,
    seeds: Iterable[int] | int,
    settings: Mapping[str, Any],
    no_raw_images: bool = False,
    on_skip: OnSkip | None = None,
) -> list[Contest]:
    """Every combination is checked here, so that the last cannot fail after hours of the first."""
    scenario, seeds = map(_rereadable, (scenario, seeds))
    selection = select(strategy)  # Once, or each reading of a file would make new classes.
    say_once, skip_once = cache(say), on_skip and cache(on_skip)
    planned = (
        contest
        for values in _combinations(settings)
        for contest in plan(
            scenario,
            selection,
            profile,
            seeds,
            values,
            no_raw_images=no_raw_images,
            tell=say_once,
            on_skip=skip_once,
        )
    )
    contests = list(_without_repeats(planned))
    runs = sum(len(contest.entrants) * len(contest.seeds) for contest in contests)
    if runs > _MOST_RUNS:
        raise InputError(
            f"This sweep has {runs:,} runs, and the limit is {_MOST_RUNS:,}. "
            "Give fewer values, strategies or seeds."
        )
    return contests


def _combinations(settings: Mapping[str, Any]) -> list[Values]:
    axes = {key: _values(key, given) for key, given in flatten(settings).items()}
    count = prod(map(len, axes.values()))
    if count == 1:
        raise InputError(
            "There is nothing to sweep. Give a key several values, as in --set alpha=0.1,1,10."
        )
    if count > _MOST_COMBINATIONS:
        raise InputError(
            f"These values make {count:,} combinations, and the limit is {_MOST_COMBINATIONS:,}. "
            "Give fewer, or sweep the keys one at a time."
        )
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _values(key: str, given: Any) -> list[Any]:
    if isinstance(given, str):
        return list(dict.fromkeys(value.strip() for value in given.split(",")))
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values:
        raise InputError(f"{key} has no values. Give it at least one.")
    return values


def _without_repeats(contests: Iterable[Contest]) -> Iterator[Contest]:
    """One strategy's own key leaves the other strategies as they were, so they are planned once."""
    seen = set()
    for contest in contests:
        entrants = []
        for entrant in contest.entrants:
            run = contest.scenario.name, contest.settings, entrant.name, *entrant.settings.items()
            if run not in seen:
                seen.add(run)
                entrants.append(entrant)
        if entrants:
            yield replace(contest, entrants=entrants)


def _rereadable(choice: Any) -> Any:
    return list(choice) if isinstance(choice, Iterator) else choice
