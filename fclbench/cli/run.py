"""`fclbench run`"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fclbench.cli.options import Assignments, parse_assignments
from fclbench.errors import InputError


def run(
    scenario: Annotated[
        list[str], typer.Option(metavar="NAME", help="Names, a FILE.toml, or `all`.")
    ],
    strategy: Annotated[
        list[str], typer.Option(metavar="NAME", help="Names, a FILE.py, `core` or `all`.")
    ],
    profile: Annotated[str, typer.Option(metavar="P", help="smoke, quick or paper.")] = "quick",
    seeds: Annotated[str, typer.Option(metavar="0,1,2", help="One run for each.")] = "0",
    assignments: Assignments = None,
    data_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Local copies of hub data sets; also FCLBENCH_DATA."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where records go.")] = Path("results"),
    device: Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda[:N] or mps.")] = "auto",
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes; by default one for each core.")
    ] = None,
    backend: Annotated[str, typer.Option(metavar="B", help="Where the runs happen.")] = "local",
    keep_model: Annotated[
        bool, typer.Option("--keep-model", help="Keep the trained models, for `predict`.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan and its cost, and run nothing.")
    ] = False,
) -> None:
    """Run strategies on scenarios, and print the leaderboard."""
    numbers, settings = _parse_seeds(seeds), parse_assignments(assignments)
    from fclbench.spec.scenario import general

    general(settings)  # Refused at once, without the wait for torch.
    with _lasting_objects():
        from fclbench.studies.run import run as run_grid

    try:
        records = run_grid(
            ",".join(scenario),
            ",".join(strategy),
            profile=profile,
            seeds=numbers,
            settings=settings,
            data_dir=data_dir,
            out=out,
            device=device,
            workers=workers,
            backend=backend,
            keep_model=keep_model,
            dry_run=dry_run,
        )
    except KeyboardInterrupt:
        typer.echo("Interrupted. The same command goes on from here.", err=True)
        raise typer.Exit(130) from None
    if records:
        from fclbench.results.board import boards
        from fclbench.results.tables import render

        print(render(boards(records)))
    if any(record.status == "failed" for record in records):
        raise typer.Exit(1)


@contextmanager
def _lasting_objects() -> Iterator[None]:
    """Spare the collector torch's million objects: now, in every worker, and at the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _parse_seeds(seeds: str) -> list[int]:
    try:
        return [int(seed) for seed in seeds.split(",") if seed.strip()]
    except ValueError:
        raise InputError(f"Cannot read --seeds {seeds!r}. Write it as in --seeds 0,1,2.") from None
