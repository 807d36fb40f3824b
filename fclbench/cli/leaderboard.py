"""`fclbench leaderboard`"""

from pathlib import Path
from typing import Annotated

import typer

from fclbench.cli.grid import lasting_objects


def leaderboard(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[DIR]...", help="Folders that hold records.", show_default="results"
        ),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The metrics to show, such as accuracy,bwt,seconds."),
    ] = None,
    format: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="table, markdown, csv, json or latex.")
    ] = "table",
    by: Annotated[
        str | None, typer.Option(metavar="PART", help="Accuracy by task, client or class.")
    ] = None,
) -> None:
    """Rank the strategies of finished runs."""
    with lasting_objects():
        # Imported here, so that --help does not wait for pandas.
        from fclbench.results.board import boards
        from fclbench.results.store import find_summaries, paths
        from fclbench.results.tables import render

        found = boards(find_summaries(paths(folders or [])))
    print(render(found, columns, format, by))
