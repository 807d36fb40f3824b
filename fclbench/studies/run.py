"""Running a grid: every chosen scenario with every chosen strategy and seed."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fclbench.backends.attempt import finished_record
from fclbench.backends.local import LocalExecutor
from fclbench.backends.machine import choose_device, choose_workers, require_support
from fclbench.engine.job import Job
from fclbench.errors import match
from fclbench.files import require_writable
from fclbench.measure.meter import detect
from fclbench.results.record import Record
from fclbench.spec.scenario import DEFAULT_PROFILE
from fclbench.studies.estimate import describe_plan
from fclbench.studies.plan import jobs, plan
from fclbench.studies.progress import GridProgress
from fclbench.studies.selection import ScenarioChoice, StrategyChoice
from fclbench.terminal import say


def run(
    scenario: ScenarioChoice,
    strategy: StrategyChoice,
    *,
    profile: str = DEFAULT_PROFILE,
    seeds: Iterable[int] | int = (0,),
    settings: Mapping[str, Any] | None = None,
    data_dir: str | Path | None = None,
    out: str | Path = "results",
    device: str = "auto",
    workers: int | None = None,
    backend: str = "local",
    keep_model: bool = False,
    dry_run: bool = False,
) -> list[Record]:
    """Do what `fclbench run` does, and return the records, those of earlier commands included.

    `strategy` also takes classes, and `settings` stands for `--set`. Bad input raises `InputError`
    before any training. A run that fails or diverges says so in its record's `status`.
    """
    match("backend", backend, ["local"])
    contests = plan(scenario, strategy, profile, seeds, settings or {})
    device = choose_device(device)
    for contest in contests:
        require_support(device, contest.settings)
    workers = choose_workers(workers, device, max(each.settings.threads for each in contests))
    data_dir = data_dir or os.environ.get("FCLBENCH_DATA")
    data_dir, out = Path(data_dir).expanduser() if data_dir else None, Path(out).expanduser()
    if dry_run:
        print(describe_plan(contests, data_dir, out, device, workers))
        return []
    require_writable(out, "Choose another --out.")
    grid = [
        replace(job, keeps_model=keep_model or contest.scenario.is_users)
        for contest in contests
        for job in jobs(contest, data_dir, out.absolute(), device)
    ]
    return execute(grid, device, workers)


def execute(grid: Sequence[Job], device: str, workers: int) -> list[Record]:
    """Each job's record, in order. Only those without a result are run."""
    records = {job.folder: record for job in grid if (record := finished_record(job))}
    if records:
        say(f"{len(records)} of {len(grid)} runs are done already.")
    if pending := [job for job in grid if job.folder not in records]:
        with GridProgress(pending) as progress:
            executor = LocalExecutor(workers, *detect(device), progress.advance)
            for job, record in executor.execute(pending):
                records[job.folder] = record
                progress.finish(job, record)
    return [records[job.folder] for job in grid]
