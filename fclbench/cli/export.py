"""`fclbench export`"""

from pathlib import Path
from typing import Annotated

import typer

from fclbench.cli.options import Client, OwnPredict, Run, Task


def export(
    run: Run,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.pt2", help="By default, in the run's folder.")
    ] = None,
    task: Task = None,
    client: Client = None,
    strategy: OwnPredict = None,
) -> None:
    """Write a run's trained model as a file that plain torch loads, and print its path."""
    from fclbench.studies.export import export as write

    print(write(run, out, task=task, client=client, strategy=strategy))
