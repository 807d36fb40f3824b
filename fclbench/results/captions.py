"""The words around a table: its heading and its notes."""

from collections.abc import Iterator, Sequence

from fclbench.results.board import Board
from fclbench.results.columns import COSTS
from fclbench.results.costs import energy_source, hardware, readings
from fclbench.results.differences import spelt
from fclbench.results.rows import Row, grouped

PERSONAL_MARK = "*"

_SHORT_FINGERPRINT = 12
_MOST_NAMED = 8


def heading(board: Board) -> list[str]:
    """The title, and then what the figures rest on."""
    data, compared = board.data, _compared(board)
    source = energy_source(compared)
    changed = {key for row in board.rows for run in row.runs for key in run.overrides}
    overrides = spelt({key: value for key, value in board.protocol.items() if key in changed})
    lines = [
        f"{board.scenario}, profile {board.profile}" + (f", with {overrides}" if overrides else ""),
        f"Data: {data.name}, {data.images:,} images, "
        f"fingerprint {data.fingerprint[:_SHORT_FINGERPRINT]}",
        f"Energy: {source}, on {hardware(compared)}" if source else "Energy: none to compare",
    ]
    if data.has_task_column:
        lines.append(f"Tasks: {_listed(data.task_names)}")
    if data.client_names:
        lines.append(f"Clients: {_listed(data.client_names)}")
    if board.differs:
        differs = dict(board.differs)
        if "data" in differs:
            differs["data"] = data.fingerprint[:_SHORT_FINGERPRINT]
        lines.append(f"Differs from this scenario's other boards: {spelt(differs)}")
        lines += ["It holds the scenario's latest run"] * board.is_latest
    return lines


def notes(board: Board, metrics: Sequence[str]) -> Iterator[str]:
    """All that a reader of these columns must know to read them rightly."""
    if any(row.personal for row in board.rows):
        yield f"Rows marked {PERSONAL_MARK} were scored with each client's personal model."
    if any(len(row.complete) < len(row.runs) for row in board.rows):
        yield (
            "A row with a diverged or failed seed is unranked, "
            "and its figures are of its complete seeds alone."
        )
    if any(metric in COSTS for metric in metrics):
        for rows in grouped((row for row in board.rows if row.withheld), lambda row: row.withheld):
            yield f"Energy and time are withheld for {_named(rows)}: {rows[0].withheld}."
        yield from _mixed_meters(_compared(board))
    engine = max(board.rows, key=lambda row: row.runs[0].last_used).runs[0].environment.engine
    if stale := [row for row in board.rows if row.runs[0].environment.engine != engine]:
        yield (
            f"The runs of {_named(stale)} were trained by another version of fclbench's code than "
            "the latest run. Run them again to be sure of the ranks."
        )
    if board.older_runs:
        runs = "1 older run is" if board.older_runs == 1 else f"{board.older_runs:,} older runs are"
        yield f"{runs} hidden: the code of the strategy or of the engine has changed since."


def _mixed_meters(rows: list[Row]) -> Iterator[str]:
    if len({energy.source for energy in readings(rows)}) > 1:
        alone = [row for row in rows if any(e.source == "measured" for e in readings([row]))]
        yield (
            f"Some runs of {_named(alone)} were measured alone, and so bear all of the machine's "
            "idle power. The other runs shared the meter."
        )


def _compared(board: Board) -> list[Row]:
    return [row for row in board.rows if not row.withheld]


def _named(rows: list[Row]) -> str:
    return _listed([row.label for row in rows])


def _listed(names: list[str]) -> str:
    first, rest = ", ".join(names[:_MOST_NAMED]), len(names) - _MOST_NAMED
    return f"{first} and {rest:,} more" if rest > 0 else first
