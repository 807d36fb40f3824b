"""`fclbench run`"""

import typer

from fclbench.cli.grid import Grid, KeepModel, Tuned, grid_command, lasting_objects, print_skips
from fclbench.cli.options import NoPublished


@grid_command
def run(
    grid: Grid,
    keep_model: KeepModel = False,
    tuned: Tuned = None,
    no_published: NoPublished = False,
) -> None:
    """Run strategies on scenarios, and print the leaderboard."""
    options = grid.keywords()
    from fclbench.spec.scenario import general

    general(options["settings"])  # Refused at once, without the wait for torch.
    with lasting_objects():
        from fclbench.studies.run import run as run_grid
        from fclbench.studies.skips import Skip

    skips: list[Skip] = []
    records = run_grid(**options, keep_model=keep_model, tuned=tuned, on_skip=skips.append)
    if records:
        from fclbench.results.board import boards
        from fclbench.results.published import published_beside
        from fclbench.results.tables import render

        beside = [] if no_published else published_beside(records)
        print(render(boards(records, grid.no_raw_images, beside)))
    print_skips(skips)
    if any(record.status == "failed" for record in records):
        raise typer.Exit(1)
