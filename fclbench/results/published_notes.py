"""What a table says of published rows, and of a user's rows beside them."""

from collections.abc import Iterator

from fclbench.results.board import PUBLISHED_MARK, Board
from fclbench.results.published import PublishedBoard
from fclbench.results.rows import SHORT_FINGERPRINT, Row, choices


def published_heading(board: Board) -> Iterator[str]:
    if published := board.published:
        which = f"the rows marked {PUBLISHED_MARK}" if board.own_rows else "all rows"
        partial = f"; only {published.progress} are done, so no rank is final"
        yield f"Published: {which}" + partial * bool(published.missing)


def published_notes(board: Board) -> Iterator[str]:
    if board.apart:
        yield _why_apart(board, board.apart)
    if not (published := board.published):
        return
    if published.missing:
        yield f"Still to be published: {', '.join(published.missing)}."
    if board.is_tested and len(board.common_seeds) < len(published.seeds):
        yield (
            f"On all their {len(published.seeds)} seeds the published rows may rank otherwise. "
            f"To use them all, run with {seeds_option(published)}."
        )
    for row in board.own_rows:
        yield from _repeat(row, published)


def seeds_option(published: PublishedBoard) -> str:
    return f"--seeds {','.join(map(str, published.seeds))}"


def _why_apart(board: Board, published: PublishedBoard) -> str:
    run = published.runs[0]
    cause = f"they are of version {run.scenario_version} of the scenario"
    if run.data.fingerprint != board.data.fingerprint:
        cause = (
            f"they ran on other data ({published.planned.label}; {run.data.images:,} images, "
            f"fingerprint {run.data.fingerprint[:SHORT_FINGERPRINT]}), to which fclbench's "
            "docs/data.md shows the way"
        )
    return (
        f"The published rows of this protocol are left out: {cause}. "
        "`fclbench leaderboard --only-published` shows them."
    )


def _repeat(row: Row, published: PublishedBoard) -> Iterator[str]:
    """Whether runs with a published row's settings have trained its very models."""
    models = {
        run.seed: run.model_sha256
        for run in published.runs
        if run.strategy == row.strategy and choices(run) == choices(row.runs[0])
    }
    same = [run.model_sha256 == models[run.seed] for run in row.complete if run.seed in models]
    if same:
        causes = " Another processor, or another version of torch or of the code, changes it."
        yield (
            f"{row.label} has a published row's settings, and its model_sha256 in {sum(same)} of "
            f"{len(same)} seeds." + causes * (not all(same))
        )
