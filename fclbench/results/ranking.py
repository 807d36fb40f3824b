"""The rank of each row of a board, and the order in which the rows stand."""

from collections.abc import Sequence
from heapq import merge

import numpy as np

from fclbench.results.record import Summary
from fclbench.results.rows import Row
from fclbench.results.significance import FEWEST_SEEDS, count_better


def rank(rows: Sequence[Row]) -> list[int]:
    """Rank each row that is no reference and lost no seed, and return the seeds they share."""
    ranked = list(filter(is_rankable, rows))
    if published := [row for row in ranked if row.is_published]:
        ranked = _sharing(published[0].seeds, ranked)
    elif len(with_enough := [row for row in ranked if len(row.runs) >= FEWEST_SEEDS]) > 1:
        ranked = with_enough  # One hasty row must not keep the others from being tested.
    if not ranked:
        return []
    by_seed = [{run.seed: run.metrics.accuracy for run in row.runs} for row in ranked]
    seeds = sorted(set(by_seed[0]).intersection(*by_seed))
    better = [0] * len(ranked)
    if len(seeds) >= FEWEST_SEEDS:
        scores = np.array([[own[seed] for seed in seeds] for own in by_seed])
        images = sum(ranked[0].runs[0].test_sizes)
        better = count_better(scores, resolution=1 / max(images, 1)).tolist()
    for row, count in zip(ranked, better, strict=True):
        row.rank = 1 + count
    return seeds


def is_rankable(row: Row) -> bool:
    """If it has the seeds for it."""
    return not row.is_reference and all(map(_is_scored, row.runs))


def _sharing(seeds: set[int], rows: list[Row]) -> list[Row]:
    """The rows that leave enough of the published seeds in common for a test."""
    near = [row for row in rows if len(row.seeds & seeds) >= FEWEST_SEEDS]
    if near and len(seeds.intersection(*(row.seeds for row in near))) >= FEWEST_SEEDS:
        return near
    return [row for row in rows if row.seeds >= seeds]


def _is_scored(run: Summary) -> bool:
    return run.status == "complete" and run.metrics.accuracy is not None


def in_order(rows: Sequence[Row]) -> list[Row]:
    """By rank and then by mean accuracy, with the unranked after them and the references last.

    Among published rows, one that only lacks seeds stands where its mean accuracy puts it.
    """
    ordered = sorted(
        rows, key=lambda row: (row.is_reference, row.rank is None, row.rank, -score(row), row.label)
    )
    if not any(row.is_published for row in rows):
        return ordered
    ranked = [row for row in ordered if row.rank]
    hasty = [row for row in ordered if not row.rank and is_rankable(row)]
    rest = [row for row in ordered if not is_rankable(row)]
    return [*merge(ranked, hasty, key=score, reverse=True), *rest]


def score(row: Row) -> float:
    """The mean accuracy, rounded so that equal means are equal whatever their last bits."""
    return round(row.estimate("accuracy").mean or 0, 12)
