"""What a plan would cost, from its image counts and a few steps timed on this machine."""

import time
from pathlib import Path

import torch
from tabulate import tabulate

from fclbench.data.collection import Collection
from fclbench.data.prepare import Survey, survey
from fclbench.engine.runtime import training_runtime
from fclbench.federation.optimizers import make_optimizer
from fclbench.models.registry import build
from fclbench.results.store import read_result
from fclbench.results.text import printable
from fclbench.spec.settings import Settings
from fclbench.studies.plan import Contest, specs

_SECONDS_TO_TIME = 0.5
_SCORING_PER_STEP = 0.3  # A forward pass, as a share of a training step.


def describe_plan(
    contests: list[Contest], data_dir: Path | None, out: Path, device: str, workers: int
) -> str:
    """It downloads no images or weights, and writes nothing to `out`."""
    parts, total = [], 0.0
    for contest in contests:
        found = survey(contest.scenario.source, contest.settings.image_size, data_dir)
        text, seconds = _describe(contest, found, out, device)
        parts.append(text)
        total += seconds
    where = f"{workers} worker{'s' * (workers > 1)} on {device}"
    return "\n\n".join([*parts, f"In all: about {_duration(total / workers)}, with {where}."])


def _describe(contest: Contest, found: Survey, out: Path, device: str) -> tuple[str, float]:
    contest = contest.fitted(found.rows)
    settings, sizes = contest.settings, found.train_sizes(contest.settings)
    per_image = _seconds_per_image(settings, len(found.rows.class_names), device)
    trained = sum(sizes) * settings.participation * settings.rounds * settings.epochs
    scorings = -(-settings.rounds // settings.eval_every) if settings.eval_every else 1
    scored = int(found.rows.is_test.sum()) * scorings * (len(sizes) + 1) / 2

    fingerprint = found.rows.fingerprint if isinstance(found.rows, Collection) else ""
    planned = [spec for spec, _ in specs(contest, fingerprint, device)]
    rows = []
    for entrant in contest.entrants:
        own = [spec for spec in planned if spec.strategy == entrant.name]
        done = sum(read_result(spec.folder(out)) is not None for spec in own)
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


def _seconds_per_image(settings: Settings, classes: int, device: str) -> float:
    dtype = torch.float64 if settings.precision == "float64" else torch.float32
    size, side = min(settings.batch_size, 64), settings.image_size
    with training_runtime(settings.threads, device):
        network = build(settings.model_copy(update={"pretrained": False}), classes).to(
            device, dtype
        )
        optimizer = make_optimizer(network.parameters(), settings)
        if settings.inputs is None:
            x = torch.randn(size, side, side, 3, dtype=dtype, device=device).permute(0, 3, 1, 2)
        else:
            x = torch.randn(size, settings.inputs, dtype=dtype, device=device)

        def timed_step() -> float:
            started = time.perf_counter()
            optimizer.zero_grad()
            with torch.autocast(x.device.type, torch.bfloat16, settings.precision == "bfloat16"):
                loss = network(x).logsumexp(1).mean()
            loss.backward()
            optimizer.step()
            loss.item()  # Waits for an accelerator.
            return time.perf_counter() - started

        timed_step()
        steps = [timed_step()]
        while sum(steps) < _SECONDS_TO_TIME and len(steps) < 20:
            steps.append(timed_step())
    return min(steps) / size


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
