"""`fclbench deploy`"""

import csv
import shlex
from pathlib import Path
from typing import Annotated

import typer

from fclbench.cli.options import Assignments, parse_assignments


def deploy(
    folder: Annotated[Path, typer.Argument(help="A new folder for the app.")],
    scenario: Annotated[str, typer.Option(metavar="NAME", help="A name, or a FILE.toml.")],
    strategy: Annotated[str, typer.Option(metavar="NAME", help="A name, or a FILE.py.")],
    sites: Annotated[
        list[str],
        typer.Option(metavar="A,B", help="The names that their keys are registered under."),
    ],
    classes: Annotated[
        list[str],
        typer.Option(metavar="A,B", help='The labels; write "a, b" for one with a comma.'),
    ],
    profile: Annotated[str, typer.Option(metavar="P", help="A profile of the scenario.")] = "quick",
    assignments: Assignments = None,
) -> None:
    """Write a Flower app, in which each site learns from its own data."""
    settings = parse_assignments(assignments)
    from fclbench.studies.deployment.write import deploy as write_app

    names = {"sites": _split(sites), "classes": _split(classes)}
    written = write_app(folder, scenario, strategy, **names, profile=profile, settings=settings)
    print(f"Wrote {written}. Once the SuperLink and the sites are up (see docs/flower.md):")
    print(f"  flwr run {shlex.quote(str(written))} CONNECTION --stream")


def _split(options: list[str]) -> list[str]:
    lines = [line for option in options for line in option.splitlines()]
    return [
        name for row in csv.reader(lines, skipinitialspace=True) for name in row if name.strip()
    ]
