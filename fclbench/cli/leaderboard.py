"""`fclbench leaderboard`"""

from typing import Annotated

import typer

from fclbench.cli.grid import lasting_objects
from fclbench.cli.options import Folders, NoPublished, NoRawImages, OnlyPublished, parse_published


def leaderboard(
    folders: Folders = None,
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
    no_raw_images: NoRawImages = False,
    no_published: NoPublished = False,
    only_published: OnlyPublished = False,
) -> None:
    """Rank finished runs beside the published ones, or show the published boards."""
    published = parse_published(no_published, only_published)
    with lasting_objects():
        # Imported here, so that --help does not wait for pandas.
        from fclbench.results.board import boards
        from fclbench.results.published import find_runs
        from fclbench.results.record import Summary
        from fclbench.results.tables import render

        runs, beside = find_runs(Summary, folders or [], published)
        found = boards(runs, no_raw_images, beside)
    print(render(found, columns, format, by))
