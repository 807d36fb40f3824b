"""What a plan would cost, from its image counts and a few steps timed on this machine."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from fclbench.backends.machine import usable_cores
from fclbench.data.collection import Collection, Labelling
from fclbench.data.prepare import Survey, survey
from fclbench.data.tasks import form_tasks
from fclbench.data.validation import validation_rows
from fclbench.engine.failures import RUN_FAILURES
from fclbench.engine.job import Job
from fclbench.engine.probe import seconds_per_image, training_bytes
from fclbench.results.rows import grouped
from fclbench.spec.settings import Settings
from fclbench.studies.labels import distinctions
from fclbench.studies.plan import Contest, Entrant
from fclbench.studies.site import Site
from fclbench.text import printable

_SCORING_PER_STEP = 0.3  # A forward pass, as a share of a training step.
_SECONDS_PER_CALL = 0.003  # Carrying one, which outweighs its steps where clients are small.


class _Pace(NamedTuple):
    """The seconds that a run of FedAvg takes on one worker."""

    learning: float
    besides: float
    """Scoring and carrying calls, which cost every strategy about the same."""

    def of(self, passes: float) -> float:
        return self.learning * passes + self.besides


@dataclass(frozen=True)
class Load:
    """One strategy's runs in a contest."""

    entrant: Entrant
    to_run: int
    done: int | None = None
    """None where it is not known."""
    share: float = 1.0
    """How much of its length a run takes, on average."""


def describe_plan(
    contests: Sequence[Contest],
    site: Site,
    count: Callable[[Contest, str], Iterable[Load]],
    is_tuning: bool = False,
) -> str:
    """`count` is told the data's fingerprint, if it has one yet. No image or weight is fetched."""
    parts, total, most, fitting = [], 0.0, 0, []
    alike = grouped(contests, lambda contest: (contest.scenario.name, contest.settings))
    suffixes = distinctions((each.scenario.name, each.settings.model_dump()) for each, *_ in alike)
    for own, suffix in zip(alike, suffixes, strict=True):
        found = survey(own[0].scenario.source, own[0].settings.image_size, site.data_dir)
        contest, *others = (each.fitted(found.rows) for each in own)
        need = training_bytes(contest.settings, len(found.rows.class_names))
        fitting.append(site.workers_for(contest.settings.threads, need))
        fingerprint = found.rows.fingerprint if isinstance(found.rows, Collection) else ""
        loads = [load for each in (contest, *others) for load in count(each, fingerprint)]
        if is_tuning:
            found = replace(found, rows=validation_rows(found.rows))
        text, seconds = _describe(contest, suffix, found, loads, site.timing_device)
        parts.append(text)
        total += seconds
        most += sum(load.to_run + (load.done or 0) for load in loads) * contest.settings.clients
    workers = max(min(*fitting, most), 1)
    return "\n\n".join([*parts, f"In all: {time_in_all(total, workers, site)}."])


def seconds_of(jobs: Iterable[Job], device: str) -> dict[Path, float]:
    """Each job's time on one worker, by its folder, unless its network cannot take a step."""
    seconds = {}
    for alike in grouped(jobs, lambda job: (job.data, _what_decides_a_step(job.spec.settings))):
        rows, first = Collection.open(alike[0].data), alike[0]
        with suppress(*RUN_FAILURES):  # The runs will fail too, and each records the cause.
            per_image = seconds_per_image(first.spec.settings, len(rows.class_names), device)
            for own in grouped(alike, lambda job: job.spec.settings):
                pace = _pace(rows, own[0].spec.settings, per_image)
                for job in own:
                    share = job.last_round / job.spec.total_rounds
                    seconds[job.folder] = share * pace.of(job.strategy.passes)
    return seconds


def time_in_all(seconds: float, workers: int, site: Site) -> str:
    """In words, for work that takes one worker so many seconds."""
    where = f"{workers:,} worker{'s' * (workers > 1)} on {site.device}"
    if site.cluster:
        pace = "at the pace of this machine's processor"
        return f"about {_duration(seconds / workers)} {pace}, with {where} in the cluster"
    besides = " plus Flower's messages" * (site.backend == "flower")
    return f"about {_duration(seconds / min(workers, usable_cores()))}{besides}, with {where}"


def _what_decides_a_step(settings: Settings) -> tuple[object, ...]:
    network = settings.model, settings.image_size, settings.inputs
    return *network, settings.batch_size, settings.optimizer, settings.precision, settings.threads


def _pace(rows: Labelling, settings: Settings, per_image: float) -> _Pace:
    tasks = form_tasks(rows, settings)
    passes = 1 if settings.online else settings.rounds * settings.epochs
    trained = sum(len(task.train) for task in tasks) * settings.participation * passes
    scorings = -(-settings.rounds // settings.eval_every) if settings.eval_every else 1
    scored = scorings * sum(len(task.test) * (len(tasks) - k) for k, task in enumerate(tasks))
    with_data = sum(min(settings.clients, len(task.train)) for task in tasks)
    calls = with_data * settings.participation * settings.rounds
    besides = per_image * scored * _SCORING_PER_STEP + calls * _SECONDS_PER_CALL
    return _Pace(per_image * trained, besides)


def _describe(
    contest: Contest, suffix: str, found: Survey, loads: list[Load], device: str
) -> tuple[str, float]:
    settings, sizes = contest.settings, found.train_sizes(contest.settings)
    per_image = seconds_per_image(settings, len(found.rows.class_names), device)
    pace = _pace(found.rows, settings, per_image)

    rows = []
    suffixes = distinctions((load.entrant.name, load.entrant.settings) for load in loads)
    for load, own in zip(loads, suffixes, strict=True):
        whole = pace.of(load.entrant.strategy.passes)
        rows.append(
            (printable(load.entrant.name + own), load.to_run, load.done, whole * load.share)
        )

    download = f"; {found.download_bytes / 1e6:,.0f} MB to download" if found.download_bytes else ""
    inputs = f"on {settings.inputs} features" if settings.inputs else f"at {settings.image_size} px"
    heading = (
        f"{printable(contest.scenario.name + suffix)}, profile {printable(contest.profile)}: "
        f"{settings.model} {inputs}, {settings.clients} clients\n"
        f"{len(sizes)} tasks of {settings.rounds} rounds, {sum(sizes):,} training images{download}"
    )
    table = tabulate(
        [(*row[:-1], _duration(row[-1])) for row in rows],
        ["strategy", "to run", "done", "each, on one worker"],
        missingval="-",
    )
    return f"{heading}\n\n{table}", sum(to_run * each for _, to_run, _, each in rows)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
