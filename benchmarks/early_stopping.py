"""What stopping trials early saves and loses: `python benchmarks/early_stopping.py`.

It runs every trial to its end under each tuning seed, and replays each way of choosing on those
scores. A choice is made under one seed and judged under the others, so luck earns it nothing.
"""

import argparse
import tempfile
from collections.abc import Callable
from statistics import fmean, stdev
from typing import NamedTuple

from tabulate import tabulate

from fclbench.results.record import Record
from fclbench.studies.plan import plan
from fclbench.studies.run import execute
from fclbench.studies.site import Site
from fclbench.studies.tuning import DEFAULT_TRIALS
from fclbench.studies.tuning.race import Race, Stage, schedule
from fclbench.studies.tuning.tune import prepare_searches

Rule = Callable[[int, int], list[Stage]]
Trials = list[list[Record]]
"""One strategy's runs, by seed and then by trial."""

RULES: dict[str, Rule] = {
    "every trial to its end": lambda trials, tasks: [Stage(trials, tasks)],
    "early stopping": schedule,
    "half as many trials, to their end": lambda trials, tasks: [Stage(trials // 2, tasks)],
    "the defaults": lambda trials, tasks: [Stage(1, tasks)],
}


class Choice(NamedTuple):
    rounds: int
    """How many were trained to make it."""
    accuracy: float
    """The mean under the other seeds, where a run that diverged counts as 0."""


def run_out(scenario: str, strategies: str, seeds: list[int], out: str) -> dict[str, Trials]:
    (contest,) = plan(scenario, strategies, "quick", seeds, {})
    site = Site.checked(
        [contest], data_dir=None, out=out, device="cpu", workers=None, backend="local"
    )
    ground, searches = prepare_searches(contest, site, DEFAULT_TRIALS)
    found = {}
    for search in searches:
        search.race = Race([Stage(len(search.points), search.race.stages[-1].tasks)])
        by_seed = zip(*search.due(ground).values(), strict=True)
        found[search.spec.strategy] = [execute(jobs, site) for jobs in by_seed]
    return found


def replay(rule: Rule, trials: Trials, seed: int) -> Choice:
    runs = trials[seed]
    tasks, rounds = len(runs[0].test_sizes), int(str(runs[0].settings["rounds"]))
    race = Race(rule(len(runs), tasks))
    trained: dict[int, int] = {}
    while race.due:
        end = race.stages[race.stage].tasks * rounds
        so_far = {trial: runs[trial].rounds[:end] for trial in race.due}
        trained |= {trial: len(each) for trial, each in so_far.items()}
        race.report(
            {t: each[-1].accuracy if len(each) == end else None for t, each in so_far.items()}
        )
    best = next(iter(race.finishers), 0)
    others = [own[best].metrics.accuracy or 0 for own in trials if own is not runs]
    return Choice(sum(trained.values()), fmean(others))


def table(found: dict[str, Trials], seeds: int) -> str:
    """Each rule against the first."""
    rows, first = [], None
    for name, rule in RULES.items():
        choices = [
            [replay(rule, trials, seed) for trials in found.values()] for seed in range(seeds)
        ]
        cost = sum(choice.rounds for own in choices for choice in own)
        means = [100 * fmean(choice.accuracy for choice in own) for own in choices]
        first_cost, first_means = first = first or (cost, means)
        gaps = [mean - other for mean, other in zip(means, first_means, strict=True)]
        gap = f"{fmean(gaps):+.1f} ± {stdev(gaps) / len(gaps) ** 0.5:.1f}"
        each = [100 * fmean(c.accuracy for c in own) for own in zip(*choices, strict=True)]
        rows.append([name, f"{cost / first_cost:.0%}", fmean(means), gap, *each])
    return tabulate(rows, ["rule", "rounds", "accuracy", "gap ± s.e.", *found], floatfmt=".1f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario", default="digits")
    parser.add_argument("--strategy", default="core")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(3, 8)))
    options = parser.parse_args()
    if len(set(options.seeds)) < max(len(options.seeds), 2):
        parser.error("give at least two seeds, each once")
    with tempfile.TemporaryDirectory() as out:
        found = run_out(options.scenario, options.strategy, options.seeds, out)
    print(table(found, len(options.seeds)))


if __name__ == "__main__":
    main()
