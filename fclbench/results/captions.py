"""The words around a table: its heading and its notes."""

from collections.abc import Iterator, Sequence

from fclbench.results.board import Board
from fclbench.results.columns import COSTS
from fclbench.results.costs import BASELINE, energy_source, hardware, readings
from fclbench.results.differences import spelt
from fclbench.results.published_notes import published_heading, published_notes, seeds_option
from fclbench.results.rows import SHORT_FINGERPRINT, Row, abridged, grouped
from fclbench.results.significance import FEWEST_SEEDS

PERSONAL_MARK = "*"
FRONT_MARK = "†"
REFERENCE_MARK = "ref"

_MOST_NAMED = 8


def heading(board: Board) -> list[str]:
    """The title, and then what the figures rest on."""
    data, compared = board.data, _compared(board.rows)
    label = f" ({board.data_label})" if board.data_label else ""
    source = energy_source(compared)
    overrides = spelt(board.overrides)
    lines = [
        f"{board.scenario}, profile {board.profile}" + (f", with {overrides}" if overrides else ""),
        f"Data: {data.name}{label}, {data.images:,} images, "
        f"fingerprint {data.fingerprint[:SHORT_FINGERPRINT]}",
        f"Energy: {source}, on {hardware(compared)}" if source else "Energy: none to compare",
        *published_heading(board),
    ]
    if data.has_task_column:
        lines.append(f"Tasks: {_listed(data.task_names)}")
    if data.client_names:
        lines.append(f"Clients: {_listed(data.client_names)}")
    if board.differs:
        lines.append(f"Differs from this scenario's other boards: {spelt(abridged(board.differs))}")
        lines += ["It holds the scenario's latest run"] * board.is_latest
    return lines


def notes(board: Board, metrics: Sequence[str]) -> Iterator[str]:
    """All that a reader of these columns must know to read them rightly."""
    yield from _ranking(board)
    yield from published_notes(board)
    if len(board.contestants) < len(board.rows):
        yield (
            f"Rows marked {REFERENCE_MARK} are yardsticks. They need not keep to the memory cap, "
            "and take no part in ranks, tests or the front."
        )
    yield from _left_out(board.left_out)
    if any(is_marked(board, row) for row in board.rows):
        *first, last = (name.replace("kwh", "kWh") for name in board.front_metrics)
        means = f"{', '.join(first)} and {last}"
        yield f"Rows marked {FRONT_MARK} form the Pareto front of mean {means}."
    yield from row_notes(board.rows, metrics)
    if "kwh" in metrics and any(is_relative(row, "kwh") for row in board.rows):
        yield (
            f"In brackets is a published row's energy as a multiple of the published {BASELINE}'s. "
            f"Run {BASELINE} too for your own multiple; it shifts with the hardware."
        )
    # The scenario's version vouches for published rows, and no user could run them again in place.
    if stale := _of_older_engines(board.own_rows):
        yield (
            f"The runs of {_named(stale)} were trained by another version of fclbench's code than "
            "the latest run. Run them again to be sure of the ranks."
        )
    if board.older_runs:
        runs = "1 older run is" if board.older_runs == 1 else f"{board.older_runs:,} older runs are"
        yield f"{runs} hidden: the code of the strategy or of the engine has changed since."


def row_notes(rows: list[Row], metrics: Sequence[str]) -> Iterator[str]:
    """The notes that hold for rows in any table."""
    yield from _tuning(rows)
    if any(row.personal for row in rows):
        yield f"Rows marked {PERSONAL_MARK} were scored with each client's personal model."
    if patchy := [row for row in rows if any(run.absences for run in row.runs)]:
        yield f"Some rounds or scores of {_named(patchy)} went on without a site: see `absent`."
    if any(len(row.complete) < len(row.runs) for row in rows):
        yield (
            "A row with a diverged or failed seed is unranked, "
            "and its figures are of its complete seeds alone."
        )
    if any(metric in COSTS for metric in metrics):
        for alike in grouped((row for row in rows if row.withheld), lambda row: row.withheld):
            yield f"Energy and time are withheld for {_named(alike)}: {alike[0].withheld}."
        yield from _mixed_meters(_compared(rows))


def is_marked(board: Board, row: Row) -> bool:
    """A row alone is on the front of nothing."""
    return row.is_on_front and len(board.contestants) > 1


def is_relative(row: Row, metric: str) -> bool:
    """Whether a multiple of the baseline's figure stands in for one that is withheld."""
    return metric == "kwh" and row.withholds(metric) and row.relative_kwh is not None


def _of_older_engines(rows: list[Row]) -> list[Row]:
    runs = sorted((row.runs[0] for row in rows), key=lambda run: run.last_used, reverse=True)
    return [row for row in rows if row.runs[0].environment.engine != runs[0].environment.engine]


def _ranking(board: Board) -> Iterator[str]:
    ranked, count = [row for row in board.rows if row.rank], len(board.common_seeds)
    if hasty := [row for row in board.contestants if not row.rank and row.complete == row.runs]:
        if board.published and any(row.is_published for row in ranked):
            yield (
                "Unranked for sharing too few of the published seeds, and placed by mean accuracy, "
                f"which is no claim: {_named(hasty)}. Run with {seeds_option(board.published)}."
            )
        else:
            yield f"Unranked for having fewer than {FEWEST_SEEDS} seeds: {_named(hasty)}."
    if not ranked or (board.is_tested and len(ranked) == 1):
        return
    if not board.is_tested:
        yield (
            f"Too few seeds to test any lead: it takes {FEWEST_SEEDS} in common, not {count}. "
            "Rows are listed by mean accuracy, and the order is no claim."
        )
        return
    are_all = all(len(row.runs) == count for row in ranked)
    seeds = f"{count} seeds" if are_all else f"the {count} seeds that all rows share"
    yield (
        "Rank is 1 plus the number of rows with significantly higher accuracy, "
        f"at a nominal 5% level over all pairs, on {seeds}."
    )


def _left_out(rows: list[Row]) -> Iterator[str]:
    if keeping := [row for row in rows if row.keeps_images]:
        yield f"Left out for keeping raw images: {_named(keeping)}."
    if untold := [row for row in rows if row.keeps_images is None]:
        yield f"Left out, as their records do not tell if they keep raw images: {_named(untold)}."


def _tuning(rows: list[Row]) -> Iterator[str]:
    budgets = {row.tuning.trials if row.tuning else None for row in rows}
    if budgets != {None}:
        unequal = " The budgets differ, so the rows do not meet on equal terms."
        yield "Under tuned is the number of tuning trials." + unequal * (len(budgets) > 1)
    if lost := [row for row in rows if row.tuning and not row.tuning.keys]:
        yield f"Run at the profile's values, as every tuning trial diverged: {_named(lost)}."


def _mixed_meters(rows: list[Row]) -> Iterator[str]:
    if len({energy.source for energy in readings(rows)}) > 1:
        alone = [row for row in rows if any(e.source == "measured" for e in readings([row]))]
        yield (
            f"Some runs of {_named(alone)} were measured alone, and so bear all of the machine's "
            "idle power. The other runs shared the meter."
        )


def _compared(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not row.withheld]


def _named(rows: list[Row]) -> str:
    return _listed([row.label for row in rows])


def _listed(names: list[str]) -> str:
    first, rest = ", ".join(names[:_MOST_NAMED]), len(names) - _MOST_NAMED
    return f"{first} and {rest:,} more" if rest > 0 else first
