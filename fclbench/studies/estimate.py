"""What a plan would cost, from its image counts and a few steps timed on this machine."""

from pathlib import Path

from tabulate import tabulate

from fclbench.backends.attempt import finished_record
from fclbench.backends.machine import default_workers
from fclbench.data.collection import Collection
from fclbench.data.prepare import Survey, survey
from fclbench.engine.probe import seconds_per_image, training_bytes
from fclbench.studies.plan import Contest, specs
from fclbench.text import printable

_SCORING_PER_STEP = 0.3  # A forward pass, as a share of a training step.


def describe_plan(
    contests: list[Contest],
    data_dir: Path | None,
    out: Path,
    device: str,
    workers: int | None,
    keep_model: bool,
) -> str:
    """It downloads no images or weights, and writes nothing to `out`."""
    parts, total, fitting = [], 0.0, []
    for contest in contests:
        found = survey(contest.scenario.source, contest.settings.image_size, data_dir)
        contest = contest.fitted(found.rows)
        need = training_bytes(contest.settings, len(found.rows.class_names))
        fitting.append(default_workers(device, contest.settings.threads, need))
        text, seconds = _describe(
            contest, found, out, device, keep_model or contest.scenario.is_users
        )
        parts.append(text)
        total += seconds
    most = sum(len(c.entrants) * len(c.seeds) * c.settings.clients for c in contests)
    workers = max(min(workers or min(fitting), most), 1)
    where = f"{workers} worker{'s' * (workers > 1)} on {device}"
    return "\n\n".join([*parts, f"In all: about {_duration(total / workers)}, with {where}."])


def _describe(
    contest: Contest, found: Survey, out: Path, device: str, keeps_model: bool
) -> tuple[str, float]:
    settings, sizes = contest.settings, found.train_sizes(contest.settings)
    per_image = seconds_per_image(settings, len(found.rows.class_names), device)
    trained = sum(sizes) * settings.participation * settings.rounds * settings.epochs
    scorings = -(-settings.rounds // settings.eval_every) if settings.eval_every else 1
    scored = int(found.rows.is_test.sum()) * scorings * (len(sizes) + 1) / 2

    fingerprint = found.rows.fingerprint if isinstance(found.rows, Collection) else ""
    planned = [spec for spec, _ in specs(contest, fingerprint, device)]
    rows = []
    for entrant in contest.entrants:
        own = [spec for spec in planned if spec.strategy == entrant.name]
        done = sum(finished_record(spec.folder(out), keeps_model) is not None for spec in own)
        each = per_image * (trained * entrant.strategy.passes + scored * _SCORING_PER_STEP)
        rows.append((printable(entrant.name), len(own) - done, done, each))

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
    )
    return f"{heading}\n\n{table}", sum(to_run * each for _, to_run, _, each in rows)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
