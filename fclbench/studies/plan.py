"""Crossing scenarios, strategies and seeds. All bad input is refused here, before any work."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from fclbench.data.audit import flaws
from fclbench.data.collection import Collection, Labelling
from fclbench.data.division import count_tasks
from fclbench.data.fitting import fit
from fclbench.data.prepare import prepare
from fclbench.engine.job import Job
from fclbench.errors import InputError, unknown
from fclbench.federation.strategy import Strategy
from fclbench.models import registry
from fclbench.spec import hyper, plugins
from fclbench.spec.digests import engine_digest, source_digest
from fclbench.spec.run import RunSpec
from fclbench.spec.scenario import Scenario, Values, flatten, owned_by, owners
from fclbench.spec.settings import Settings, overridden
from fclbench.spec.values import Plain
from fclbench.studies.selection import (
    ScenarioChoice,
    StrategyChoice,
    choose_scenarios,
    choose_strategies,
)
from fclbench.studies.tuning.lookup import with_tuned_values
from fclbench.terminal import say

_MOST_SEEDS = 10_000


@dataclass(frozen=True)
class Entrant:
    name: str
    strategy: type[Strategy]
    settings: dict[str, Plain]


@dataclass(frozen=True)
class Contest:
    """One scenario at one profile, and the strategies that are to run on it."""

    scenario: Scenario
    profile: str
    settings: Settings
    overrides: tuple[str, ...]
    entrants: list[Entrant]
    seeds: list[int]
    written: frozenset[str] = frozenset()
    """The keys that the scenario or the command sets."""
    fixed: frozenset[str] = frozenset()
    """The keys that the command sets, which tuning leaves alone."""

    def fitted(self, rows: Labelling) -> Self:
        """The contest with the settings that its data decides, if it can be run."""
        count_tasks(rows, self.settings)
        return replace(self, settings=fit(self.settings, rows, self.written))


def plan(
    scenarios: ScenarioChoice,
    strategies: StrategyChoice,
    profile: str,
    seeds: Iterable[int] | int,
    overrides: Mapping[str, Any],
) -> list[Contest]:
    chosen, own_seeds, values = choose_strategies(strategies), _seeds(seeds), flatten(overrides)
    _require_known(owners(values), chosen, "it is not among the strategies to run")
    may_skip = isinstance(strategies, str) and strategies.lower() in ("all", "core")
    contests = []
    for scenario in _with_profile(choose_scenarios(scenarios), profile):
        name = scenario.profile(profile)
        written = overridden(scenario.profiles[name], values)
        known = [*chosen, *plugins.names(plugins.STRATEGIES)]
        _require_known(owners(written), known, f"the scenario {scenario.name} sets it")
        before, after = scenario.settings(scenario.profiles[name]), scenario.settings(written)
        settings = registry.resolve(after)
        entrants = list(_entrants(chosen, written, settings, may_skip))
        changed = tuple(key for key, value in after if value != getattr(before, key))
        keys = frozenset(written), frozenset(values)
        contests.append(Contest(scenario, name, settings, changed, entrants, own_seeds, *keys))
    return contests


def jobs(
    contest: Contest, data_dir: Path | None, out: Path, device: str, tuned: bool | None = None
) -> list[Job]:
    """The contest's runs. This is where data and weights are fetched."""
    data = prepare(contest.scenario.source, contest.settings.image_size, data_dir)
    collection = Collection.open(data)
    contest = contest.fitted(collection)
    if contest.scenario.is_users:
        for flaw in flaws(data, contest.settings, contest.seeds[0]):
            say(f"Warning: {flaw}")
    registry.fetch_weights(contest.settings)
    return [
        Job(spec, strategy, data, spec.folder(out), device)
        for spec, strategy in specs(contest, collection.fingerprint, device, out, tuned)
    ]


def specs(
    contest: Contest, fingerprint: str, device: str, out: Path, tuned: bool | None
) -> Iterator[tuple[RunSpec, type[Strategy]]]:
    """With the values tuned under `out`: always, never, or for None where they fit."""
    model = registry.builder(contest.settings)
    for entrant in contest.entrants:
        spec = RunSpec(
            scenario=contest.scenario.name,
            scenario_version=contest.scenario.version,
            profile=contest.profile,
            strategy=entrant.name,
            seed=contest.seeds[0],
            settings=contest.settings,
            strategy_settings=entrant.settings,
            data_fingerprint=fingerprint,
            strategy_digest=source_digest(entrant.strategy, model),
            engine_digest=engine_digest(),
            device_type=device.partition(":")[0],
            overrides=contest.overrides,
        )
        spec = with_tuned_values(spec, entrant.strategy, contest.fixed, out, tuned)
        for seed in contest.seeds:
            yield spec.model_copy(update={"seed": seed}), entrant.strategy


def _with_profile(scenarios: list[Scenario], profile: str) -> list[Scenario]:
    """Those that have the profile. If none has, all, so that the first refuses it."""
    having = [each for each in scenarios if profile.lower() in map(str.lower, each.profiles)]
    for scenario in scenarios:
        if having and scenario not in having:
            say(f"Skipping {scenario.name}: it has no profile {profile!r}.")
    return having or scenarios


def _entrants(
    chosen: dict[str, type[Strategy]], written: Values, settings: Settings, may_skip: bool
) -> Iterator[Entrant]:
    for name, strategy in chosen.items():
        own = hyper.resolve(strategy, name, owned_by(name, written))
        with plugins.blaming(name):
            reason = strategy.unsupported(settings)
        if reason is None:
            yield Entrant(name, strategy, own)
        elif may_skip:
            say(f"Skipping {name}: {reason}")
        else:
            raise InputError(f"{name} cannot run with these settings: {reason}")


def _require_known(names: set[str], known: Iterable[str], why: str) -> None:
    choices = list(dict.fromkeys(known))
    for name in sorted(names - {each.lower() for each in choices}):
        raise InputError(f"No use for `{name}.…`: {why}. {unknown('strategy', name, choices)}")


def _seeds(seeds: Iterable[int] | int) -> list[int]:
    given = list(islice(seeds, _MOST_SEEDS + 1)) if isinstance(seeds, Iterable) else [seeds]
    if not 1 <= len(given) <= _MOST_SEEDS:
        raise InputError(f"Give from 1 to {_MOST_SEEDS:,} seeds, as in --seeds 0,1,2.")
    for seed in given:
        if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= seed < 2**63:
            raise InputError(
                f"The seed {seed!r} must be a whole number from 0, as in --seeds 0,1,2."
            )
    return list(dict.fromkeys(map(int, given)))
