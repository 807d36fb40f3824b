"""Whether each method does what its paper claims: `python -m benchmarks.effects --data-dir DIR`.

Each runs beside FedAvg on the whole Split-CIFAR-100 at `quick`, with the same seeds. The same
command goes on from where it was stopped.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import nan
from pathlib import Path
from statistics import fmean

import torch
from tabulate import tabulate

from fclbench import Record, Server, Strategy, Update
from fclbench.spec.values import Plain
from fclbench.studies.plan import Contest, plan
from fclbench.studies.run import run_contests
from fclbench.studies.site import Site
from fclbench.toolbox import trainable

BASELINE = "fedavg"


class WatchingDrift(Strategy):
    """Logs the clients' root-mean-square distance from their mean, and changes nothing."""

    def aggregate(self, server: Server, updates: Iterable[Update]) -> None:
        arrived, names = list(updates), trainable(server.model)
        if uploads := [each.weights for each in arrived if each.weights]:
            flat = torch.stack([torch.cat([w[name].flatten() for name in names]) for w in uploads])
            server.log("drift", flat.var(0, correction=0).sum().sqrt())
        super().aggregate(server, arrived)


def drift(record: Record) -> float:
    logged = [each.log["drift"]["server"] for each in record.rounds if "drift" in each.log]
    return fmean(nan if each is None else each for each in logged or [nan])


def percent(metric: str) -> Callable[[Record], float]:
    return lambda record: nan if (value := getattr(record.metrics, metric)) is None else 100 * value


def learning(record: Record) -> float:
    """The mean accuracy on each task at its own end, which forgetting does not touch."""
    own = [row[task] for task, row in enumerate(record.accuracy_matrix)]
    return 100 * fmean(each or 0 for each in own) if record.status == "complete" else nan


MEASURES = {
    "accuracy": percent("accuracy"),
    "learning": learning,
    "forgetting": percent("forgetting"),
    "drift": drift,
}


@dataclass(frozen=True)
class Trial:
    settings: dict[str, Plain]
    claims: dict[str, str]
    """For each measure, the strategies that should improve on FedAvg's."""

    @property
    def measures(self) -> list[str]:
        return [each for each in MEASURES if each != "drift" or each in self.claims]


TRIALS = {
    "task": Trial({"setting": "task"}, {"forgetting": "mas,si,fot,fed-a-gem,fedweit"}),
    "skew": Trial(
        {"setting": "task", "alpha": 0.1},
        {"drift": "fedprox,fedcurv-2019,scaffold", "learning": "fedavgm,fedadam,fedproto,ccvr"},
    ),
}


def contest_of(trial: Trial, seeds: list[int]) -> Contest:
    names = ",".join([BASELINE, *trial.claims.values()])
    (contest,) = plan("split-cifar100", names, "quick", seeds, trial.settings)
    if "drift" not in trial.claims:
        return contest
    watched = [
        replace(each, strategy=type(each.strategy.__name__, (WatchingDrift, each.strategy), {}))
        for each in contest.entrants
    ]
    return replace(contest, entrants=watched)


def rows(trial: Trial, records: Sequence[Record]) -> Iterator[list[object]]:
    def values(name: str, measure: str) -> list[float]:
        return [MEASURES[measure](each) for each in records if each.strategy == name]

    def means(name: str) -> list[object]:
        return [f"`{name}`", *(fmean(values(name, measure)) for measure in trial.measures)]

    yield [*means(BASELINE), "", ""]
    for measure, names in trial.claims.items():
        sign, word = (1, "more") if measure == "learning" else (-1, "less")
        for name in names.split(","):
            pairs = list(zip(values(name, measure), values(BASELINE, measure), strict=True))
            wins = sum(sign * (own - baseline) > 0 for own, baseline in pairs)
            yield [*means(name), f"{word} {measure}", f"{wins} of {len(pairs)}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.effects", description=__doc__)
    parser.add_argument("--data-dir", type=Path, help="holds the whole CIFAR-100")
    parser.add_argument("--out", type=Path, default=Path("results/effects"))
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    trials = [TRIALS[name] for name in options.trials]
    contests = [contest_of(trial, options.seeds) for trial in trials]
    site = Site.checked(
        contests,
        data_dir=options.data_dir,
        out=options.out,
        device="auto",
        workers=None,
        backend="local",
    )
    results = run_contests(contests, site, keep_model=False, tuned=False, dry_run=False)
    for trial, records in zip(trials, results, strict=True):
        headers = ["strategy", *trial.measures, "claim", "seeds that show it"]
        table = tabulate(rows(trial, records), headers, "github", floatfmt=".2f")
        print(trial.settings, table, sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main()
