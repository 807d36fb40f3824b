"""Crossing scenarios, strategies and seeds. All bad input is refused here, before any work."""

from collections.abc import Callable, Iterable, Iterator, Mapping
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
from fclbench.spec.scenario import Scenario, flatten, owned_by, owners
from fclbench.spec.settings import Settings, overridden
from fclbench.spec.values import Plain
from fclbench.studies.selection import (
    ScenarioChoice,
    Selection,
    StrategyChoice,
    choose_scenarios,
    select,
)
from fclbench.studies.skips import OnSkip, Skip
from fclbench.studies.tuning.lookup import with_tuned_values
from fclbench.terminal import say

Tell = Callable[[str], None]

_MOST_SEEDS = 10_000
_AGAINST_NO_RAW_IMAGES = {
    True: "it keeps raw images.",
    None: "its state may hold raw images. If it holds none, set keeps_images = False on its class.",
}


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
    optional: frozenset[str] = frozenset()
    """The strategies that came only with `all` or `core`, and so are skipped and not refused."""
    on_skip: OnSkip = lambda _: None

    def fitted(self, rows: Labelling) -> Self:
        """The contest with the settings that its data decides, if it can be run."""
        count_tasks(rows, self.settings)
        settings = fit(self.settings, rows, self.written)
        return self if settings == self.settings else replace(self, settings=settings).supported()

    def supported(self) -> Self:
        """The contest with those entrants alone that can run with its settings."""
        entrants = []
        for entrant in self.entrants:
            with plugins.blaming(entrant.name):
                reason = entrant.strategy.unsupported(self.settings)
            if reason is None:
                entrants.append(entrant)
            elif entrant.name in self.optional:
                self.on_skip(Skip(self.scenario.name, entrant.name, reason))
            else:
                raise InputError(f"{entrant.name} cannot run with these settings: {reason}")
        return replace(self, entrants=entrants)


def plan(
    scenarios: ScenarioChoice,
    strategies: StrategyChoice | Selection,
    profile: str,
    seeds: Iterable[int] | int,
    overrides: Mapping[str, Any],
    *,
    no_raw_images: bool = False,
    tell: Tell = say,
    on_skip: OnSkip | None = None,
) -> list[Contest]:
    selection = strategies if isinstance(strategies, Selection) else select(strategies)
    own_seeds, values = _seeds(seeds), flatten(overrides)
    chosen = selection.strategies
    _require_known(owners(values), chosen, "it is not among the strategies to run")
    barred = selection.broken | (_keeping_images(chosen) if no_raw_images else {})
    contests, having = [], _with_profile(choose_scenarios(scenarios), profile, tell)
    optional = frozenset(chosen.keys() - selection.named)

    def report(skip: Skip) -> None:
        where = f" on {skip.scenario}" if len(having) > 1 else ""
        tell(f"Skipping {skip.strategy}{where}: {skip.reason}")
        if on_skip:
            on_skip(skip)

    for scenario in having:
        name = scenario.profile(profile)
        written = overridden(scenario.profiles[name], values)
        known = [*chosen, *plugins.names(plugins.STRATEGIES)]
        _require_known(owners(written), known, f"the scenario {scenario.name} sets it")
        before, after = scenario.settings(scenario.profiles[name]), scenario.settings(written)
        settings = registry.resolve(after)
        own = {n: hyper.resolve(kind, n, owned_by(n, written)) for n, kind in chosen.items()}
        entrants = [Entrant(n, kind, own[n]) for n, kind in chosen.items() if n not in barred]
        for strategy, reason in barred.items():
            report(Skip(scenario.name, strategy, reason))
        changed = tuple(key for key, value in after if value != getattr(before, key))
        keys = frozenset(written), frozenset(values)
        contest = Contest(
            scenario, name, settings, changed, entrants, own_seeds, *keys, optional, report
        )
        contests.append(contest.supported())
    return contests


def jobs(
    contest: Contest,
    data_dir: Path | None,
    out: Path,
    device: str,
    tuned: bool | None = None,
    tell: Tell = say,
) -> list[Job]:
    """The contest's runs. This is where data and weights are fetched."""
    data = prepare(contest.scenario.source, contest.settings.image_size, data_dir)
    collection = Collection.open(data)
    contest = contest.fitted(collection)
    if contest.scenario.is_users:
        for flaw in flaws(data, contest.settings, contest.seeds[0]):
            tell(f"Warning: {flaw}")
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
            keeps_images=entrant.strategy._keeps_images(),
        )
        spec = with_tuned_values(spec, entrant.strategy, contest.fixed, out, tuned)
        for seed in contest.seeds:
            yield spec.model_copy(update={"seed": seed}), entrant.strategy


def _with_profile(scenarios: list[Scenario], profile: str, tell: Tell) -> list[Scenario]:
    """Those that have the profile. If none has, all, so that the first refuses it."""
    having = [each for each in scenarios if profile.lower() in map(str.lower, each.profiles)]
    for scenario in scenarios:
        if having and scenario not in having:
            tell(f"Skipping {scenario.name}: it has no profile {profile!r}.")
    return having or scenarios


def _keeping_images(chosen: dict[str, type[Strategy]]) -> dict[str, str]:
    """Why each of those that may keep raw images is ruled out."""
    keeps = {name: strategy._keeps_images() for name, strategy in chosen.items()}
    reasons = {n: _AGAINST_NO_RAW_IMAGES[each] for n, each in keeps.items() if each is not False}
    if len(reasons) == len(chosen):
        causes = " ".join(f"{name}: {reason}" for name, reason in reasons.items())
        raise InputError(f"--no-raw-images leaves no strategy to run. {causes}")
    return reasons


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
