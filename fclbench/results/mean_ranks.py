"""How strategies stand across scenarios."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

import pandas as pd

from fclbench.results.board import Board
from fclbench.results.ranking import score
from fclbench.results.rows import Row, grouped

_COLUMNS = ["strategy", "mean_rank", "mean_place", "scenarios"]


def mean_ranks(boards: Iterable[Board]) -> pd.DataFrame:
    """A line for each strategy that is ranked in every scenario, the best first.

    `mean_rank` is the mean of its ranks, and NaN unless every board is tested. `mean_place` is the
    mean of its places by mean accuracy, where ties split theirs; it claims nothing.
    The table is empty unless there are several scenarios.
    """
    chosen = standing_for_scenarios(boards)
    entries = [_best_rows(board) for board in chosen] if len(chosen) > 1 else []
    everywhere = [name for name in next(iter(entries), {}) if all(name in e for e in entries)]
    places = defaultdict(list)
    for rows in entries:
        scores = pd.Series([score(rows[name]) for name in everywhere], dtype="float64")
        for name, place in zip(everywhere, scores.rank(ascending=False), strict=True):
            places[name].append(place)
    are_tested = all(board.is_tested for board in chosen)
    lines = [
        (
            name,
            fmean(rows[name].rank or 0 for rows in entries) if are_tested else float("nan"),
            fmean(places[name]),
            len(entries),
        )
        for name in everywhere
    ]
    table = pd.DataFrame(lines, columns=_COLUMNS)
    return table.sort_values(["mean_rank", "mean_place", "strategy"], ignore_index=True)


def standing_for_scenarios(boards: Iterable[Board]) -> list[Board]:
    """One board for each scenario, so that a sweep does not make its scenario count many times.

    It is the one that departs least from its profile, then the fullest, then the latest.
    """

    def merit(board: Board) -> tuple[int, int, bool]:
        return -len(board.overrides), len({row.strategy for row in board.rows}), board.is_latest

    return [max(own, key=merit) for own in grouped(boards, lambda board: board.scenario)]


def _best_rows(board: Board) -> dict[str, Row]:
    return {row.strategy: row for row in reversed(board.rows) if row.rank is not None}
