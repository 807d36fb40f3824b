"""What each part of `strata` earns: `python -m benchmarks.ablation --data-dir DIR`.

Each variant lacks one part, and runs at `quick` on the validation images of tuning. The same
command goes on from where it was stopped.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from tabulate import tabulate
from torch import Tensor

from benchmarks.effects import percent
from fclbench import Record, Server, Strategy
from fclbench.spec.values import Plain
from fclbench.studies.plan import plan
from fclbench.studies.run import execute
from fclbench.studies.site import Site
from fclbench.studies.tuning.race import Race
from fclbench.studies.tuning.tune import prepare_searches
from strategies.strata import Strata

PAINTINGS, CIFAR = "wikiart-eras", "split-cifar100"
SCENARIOS: dict[str, dict[str, Plain]] = {PAINTINGS: {}, CIFAR: {"setting": "class"}}
HEADERS = ["variant", "accuracy", "forgetting", "CPU-s to learn", "CPU-s to score", "MB up"]


class MeansOnly(Strata):
    def moments(self, stage: Tensor, grid: int) -> tuple[Tensor, ...]:
        return super().moments(stage, grid)[:1]


class Untrained(Strata):
    def round(self, server: Server) -> None:
        """The network keeps its random weights."""


@dataclass(frozen=True)
class Variant:
    name: str
    settings: dict[str, Plain] = field(default_factory=dict)
    strategy: type[Strategy] = Strata
    only: str | None = None
    """The one scenario in which the part acts."""


VARIANTS = [
    Variant("the whole method"),
    Variant("no stages", {"width": 0}),
    Variant("no deviations", strategy=MeansOnly),
    Variant("hardly any shrinkage", {"shrinkage": 0.001}),
    Variant("no enlarging", {"zoom": 1}, only=PAINTINGS),
    Variant("one mean for each class", {"pooling": 1e9}, only=PAINTINGS),
    Variant("no pull to the class's mean", {"pooling": 0}, only=PAINTINGS),
    Variant("no mirror image", {"mirror": False}, only=CIFAR),
    Variant("no more epochs than FedAvg", {"effort": 1}, only=CIFAR),
    Variant("no training", strategy=Untrained, only=CIFAR),
]


def validate(scenario: str, variant: Variant, options: argparse.Namespace) -> list[Record]:
    """A search of one trial runs the given settings to their end, once for each seed."""
    own = {f"strata.{name}": value for name, value in variant.settings.items()}
    (contest,) = plan(scenario, "strata", options.profile, options.seeds, SCENARIOS[scenario] | own)
    entrants = [replace(each, strategy=variant.strategy) for each in contest.entrants]
    contest = replace(contest, entrants=entrants)
    site = Site.checked(
        [contest],
        data_dir=options.data_dir,
        out=options.out,
        device="cpu",
        workers=1,
        backend="local",
    )
    ground, (search,) = prepare_searches(contest, site, trials=1)
    search.race = Race(search.race.stages[-1:])  # With no pause on the way.
    (jobs,) = search.due(ground).values()
    return execute(jobs, site)


def figures(record: Record) -> list[float]:
    if record.status != "complete" or record.energy is None:
        raise SystemExit(f"A run did not complete: {record.error}")
    scores = [percent(metric)(record) for metric in ("accuracy", "forgetting")]
    metrics, learning = record.metrics, record.energy.learning_cpu_seconds
    return [*scores, learning, (metrics.cpu_seconds or 0) - learning, (metrics.bytes_up or 0) / 1e6]


def rows(scenario: str, options: argparse.Namespace) -> Iterator[list[object]]:
    for variant in VARIANTS:
        if variant.only in (None, scenario):
            by_seed = map(figures, validate(scenario, variant, options))
            yield [variant.name, *map(fmean, zip(*by_seed, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ablation", description=__doc__)
    parser.add_argument("--data-dir", type=Path, help="holds the whole data sets")
    parser.add_argument("--out", type=Path, default=Path("results/ablation"))
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--profile", default="quick")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11], help="tuning seeds")
    options = parser.parse_args()
    for scenario in options.scenarios:
        formats = ["", ".1f", ".1f", ".0f", ".0f", ".0f"]
        table = tabulate(list(rows(scenario, options)), HEADERS, "github", floatfmt=formats)
        print(scenario, table, sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main()
