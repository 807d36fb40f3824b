"""What a plan would cost, from its image counts and a few steps timed on this machine."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from tabulate import tabulate

from fclbench.backends.machine import default_workers
from fclbench.data.collection import Collection
from fclbench.data.prepare import Survey, survey
from fclbench.data.validation import validation_rows
from fclbench.engine.probe import seconds_per_image, training_bytes
from fclbench.studies.plan import Contest, Entrant
from fclbench.studies.site import Site
from fclbench.text import printable

_SCORING_PER_STEP = 0.3  # A forward pass, as a share of a training step.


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
    for contest in contests:
        found = survey(contest.scenario.source, contest.settings.image_size, site.data_dir)
        contest = contest.fitted(found.rows)
        need = training_bytes(contest.settings, len(found.rows.class_names))
        fitting.append(default_workers(site.device, contest.settings.threads, need))
        fingerprint = found.rows.fingerprint if isinstance(found.rows, Collection) else ""
        loads = list(count(contest, fingerprint))
        if is_tuning:
            found = replace(found, rows=validation_rows(found.rows))
        text, seconds = _describe(contest, found, loads, site.device)
        parts.append(text)
        total += seconds
        most += sum(load.to_run + (load.done or 0) for load in loads) * contest.settings.clients
    workers = max(min(site.workers or min(fitting), most), 1)
    where = f"{workers} worker{'s' * (workers > 1)} on {site.device}"
    return "\n\n".join([*parts, f"In all: about {_duration(total / workers)}, with {where}."])


def _describe(contest: Contest, found: Survey, loads: list[Load], device: str) -> tuple[str, float]:
    settings, sizes = contest.settings, found.train_sizes(contest.settings)
    per_image = seconds_per_image(settings, len(found.rows.class_names), device)
    passes = 1 if settings.online else settings.rounds * settings.epochs
    trained = sum(sizes) * settings.participation * passes
    scorings = -(-settings.rounds // settings.eval_every) if settings.eval_every else 1
    scored = int(found.rows.is_test.sum()) * scorings * (len(sizes) + 1) / 2

    rows = []
    for load in loads:
        whole = per_image * (trained * load.entrant.strategy.passes + scored * _SCORING_PER_STEP)
        rows.append((printable(load.entrant.name), load.to_run, load.done, whole * load.share))

    download = f"; {found.download_bytes / 1e6:,.0f} MB to download" if found.download_bytes else ""
    inputs = f"on {settings.inputs} features" if settings.inputs else f"at {settings.image_size} px"
    heading = (
        f"{printable(contest.scenario.name)}, profile {printable(contest.profile)}: "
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
