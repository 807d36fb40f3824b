"""`fclbench report`"""

from pathlib import Path
from typing import Annotated

import typer

from fclbench.cli.options import Folders, NoPublished, NoRawImages, OnlyPublished, parse_published
from fclbench.text import printable


def report(
    folders: Folders = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The page: one file that works offline.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the figures go, as PDF and PNG.")
    ] = None,
    all_figures: Annotated[
        bool, typer.Option("--all-figures", help="Draw every board and sweep, however many.")
    ] = False,
    no_raw_images: NoRawImages = False,
    no_published: NoPublished = False,
    only_published: OnlyPublished = False,
) -> None:
    """Make a page of tables and figures from finished runs."""
    # Imported here, so that --help does not wait for matplotlib.
    from fclbench.results.report import report as write

    written = write(
        folders or [],
        html=html,
        figures=figures,
        all_figures=all_figures,
        no_raw_images=no_raw_images,
        published=parse_published(no_published, only_published),
    )
    for path in written:
        print(printable(str(path)))
