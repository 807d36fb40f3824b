"""`fclbench compare`"""

from pathlib import Path
from typing import Annotated

import typer

from fclbench.errors import InputError, match
from fclbench.text import printable


def compare(
    baseline: Annotated[
        Path, typer.Argument(metavar="BASELINE_DIR", help="Records from before a change.")
    ],
    new: Annotated[Path, typer.Argument(metavar="NEW_DIR", help="The same runs after it.")],
    tolerances: Annotated[
        list[str] | None,
        typer.Option(
            "--tolerance",
            metavar="METRIC=VALUE",
            help="How much worse a metric may get, or `off`. In percentage points: accuracy=1, "
            "forgetting=2, disparity=2. In percent: bytes=1, energy=50. These are the defaults.",
        ),
    ] = None,
    format: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="table or markdown.")
    ] = "table",
) -> None:
    """Compare runs with a baseline, and exit with 1 on a regression."""
    # Imported here, so that --help does not wait for pandas.
    from fclbench.results import comparison
    from fclbench.results.comparison_tables import FORMATS, render
    from fclbench.results.store import find_summaries
    from fclbench.results.tolerances import parse_tolerances

    format, limits = match("format", format, FORMATS), parse_tolerances(tolerances or [])
    _require_apart(baseline, new)
    rows = comparison.compare(find_summaries([baseline]), find_summaries([new]), limits)
    print(render(rows, format))
    if any(row.regressions for row in rows):
        raise typer.Exit(1)


def _require_apart(baseline: Path, new: Path) -> None:
    """Records are found at any depth, so the outer folder's would include the inner one's."""
    first, second = baseline.resolve(), new.resolve()
    if first in second.parents or second in first.parents:
        raise InputError(
            printable(f"One of {baseline} and {new} lies inside the other. Move them apart.")
        )
