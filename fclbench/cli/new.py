"""`fclbench new`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fclbench.errors import InputError


def new(
    name: Annotated[
        Path | None, typer.Argument(metavar="[NAME]", help="The strategy, and its folder.")
    ] = None,
    scenario: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A folder of images, or a manifest.")
    ] = None,
) -> None:
    """Start a strategy's package, or a scenario file for your own images."""
    if name is not None and scenario is None:
        from fclbench.studies.scaffold import write_package

        strategy = write_package(name)
        # With a bare name, pip would look in its index.
        folder = shlex.quote(str(name) if name.is_absolute() else f"./{name}")
        written = name
        steps = [
            f"pip install --editable {folder}",
            f"fclbench check {strategy}",
            f"fclbench run --scenario digits --strategy fedavg,{strategy}",
        ]
    elif scenario is not None and name is None:
        from fclbench.data.draft import draft_scenario

        written = draft_scenario(scenario)
        file = shlex.quote(str(written))
        steps = [f"fclbench show {file}", f"fclbench run --scenario {file} --strategy core"]
    else:
        raise InputError("Give either a strategy's NAME, or --scenario PATH.")
    print(f"Wrote {written}. Next:", *steps, sep="\n  ")
