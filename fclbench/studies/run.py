"""Running a grid: every chosen scenario with every chosen strategy and seed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from fclbench.backends.attempt import finished_record, tidy_up
from fclbench.backends.local import LocalExecutor
from fclbench.backends.ray.lease import Demand
from fclbench.data.collection import Collection
from fclbench.engine.job import Job
from fclbench.engine.probe import training_bytes
from fclbench.files import require_writable
from fclbench.measure.meter import detect
from fclbench.results.record import Record
from fclbench.results.store import mark_wanted
from fclbench.spec.scenario import DEFAULT_PROFILE
from fclbench.studies.estimate import Load, describe_plan, seconds_of
from fclbench.studies.plan import Contest, jobs, plan, specs
from fclbench.studies.progress import GridProgress
from fclbench.studies.selection import ScenarioChoice, StrategyChoice
from fclbench.studies.site import Site
from fclbench.studies.skips import OnSkip, without_image_keepers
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
    tuned: bool | None = None,
    dry_run: bool = False,
    no_raw_images: bool = False,
    on_skip: OnSkip | None = None,
) -> list[Record]:
    """Do what `fclbench run` does, and return the records, those of earlier commands included.

    `strategy` also takes classes, and `settings` stands for `--set`. Bad input raises `InputError`
    before any training. A run that fails or diverges says so in its record's `status`.
    `tuned` stands for `--tuned` if true, and for `--untuned` if false. `on_skip` is given the
    `scenario`, `strategy` and `reason` of each strategy that is left out.
    """
    contests = plan(
        scenario,
        strategy,
        profile,
        seeds,
        settings or {},
        no_raw_images=no_raw_images,
        on_skip=on_skip,
    )
    site = Site.checked(
        contests, data_dir=data_dir, out=out, device=device, workers=workers, backend=backend
    )
    results = run_contests(contests, site, keep_model=keep_model, tuned=tuned, dry_run=dry_run)
    records = [record for records in results for record in records]
    return without_image_keepers(records, on_skip) if no_raw_images else records


def run_contests(
    contests: Sequence[Contest], site: Site, *, keep_model: bool, tuned: bool | None, dry_run: bool
) -> list[list[Record]]:
    """Each contest's records. All their runs share the workers, and equal ones are done once."""
    if dry_run:
        print(describe_plan(contests, site, partial(_loads, site, keep_model, tuned)))
        return [[] for _ in contests]
    require_writable(site.out, "Choose another --out.")
    say_once = cache(say)  # The contests of a sweep share their data, and so its flaws.
    grids = [
        [
            replace(job, keeps_model=keep_model or contest.scenario.is_users)
            for job in jobs(
                contest, site.data_dir, site.out.absolute(), site.device, tuned, say_once
            )
        ]
        for contest in contests
    ]
    whole = [job for grid in grids for job in grid]
    records = iter(execute(whole, site, partial(GridProgress, grid=whole)))
    return [[next(records) for _ in grid] for grid in grids]


def execute(
    grid: Sequence[Job],
    site: Site,
    show: Callable[[Sequence[Job]], GridProgress] = GridProgress,
) -> list[Record]:
    """Each job's record, in order. Only those without a result are run."""
    distinct, records = {job.folder: job for job in grid}.values(), {}
    for job in distinct:
        if record := finished_record(job.folder, job.keeps_model):
            records[job.folder] = record
            tidy_up(job)
    if records:
        mark_wanted(records)
        say(f"{len(records)} of {len(distinct)} runs are done already.")
    if pending := [replace(j, backend=site.backend) for j in distinct if j.folder not in records]:
        records |= _run_all(pending, site, show)
    return [records[job.folder] for job in grid]


def _run_all(
    pending: list[Job], site: Site, show: Callable[[Sequence[Job]], GridProgress]
) -> dict[Path, Record]:
    unlike = {(job.data, job.spec.settings): job for job in pending}.values()
    threads = max(job.spec.settings.threads for job in unlike)
    need = max(map(_training_bytes, unlike))
    workers, records = site.workers_for(threads, need), {}
    # Timed before any meter is read, so that no run is charged for it.
    seconds = seconds_of(pending, site.timing_device)
    # A long run that started last would leave the other workers idle. A cluster may yet grow.
    if workers > 1 or site.cluster:
        pending.sort(key=lambda job: -seconds.get(job.folder, 0))
    with site.reserved(), show(pending) as progress:
        progress.announce(seconds, workers, site)
        if site.cluster:
            demand = Demand(site.device, threads, site.workers, need)
            finishing = site.cluster.execute(pending, demand, progress.advance)
        elif site.backend == "flower":
            from fclbench.backends.flower.simulation import FlowerExecutor

            finishing = FlowerExecutor(workers, progress.advance).execute(pending)
        else:
            executor = LocalExecutor(workers, *detect(site.device), progress.advance)
            finishing = executor.execute(pending)
        for job, record in finishing:
            records[job.folder] = record
            progress.finish(job, record)
    return records


def _loads(
    site: Site, keep_model: bool, tuned: bool | None, contest: Contest, fingerprint: str
) -> Iterator[Load]:
    # Until the data is decoded, nothing can tell whether tuned values fit it.
    planned = list(specs(contest, fingerprint, site.device, site.out, bool(fingerprint) and tuned))
    keeps_model = keep_model or contest.scenario.is_users
    for entrant in contest.entrants:
        own = [spec.folder(site.out) for spec, _ in planned if spec.strategy == entrant.name]
        done = sum(finished_record(folder, keeps_model) is not None for folder in own)
        yield Load(entrant, len(own) - done, done)


def _training_bytes(job: Job) -> int:
    return training_bytes(job.spec.settings, len(Collection.open(job.data).class_names))
