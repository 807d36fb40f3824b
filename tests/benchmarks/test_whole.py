"""What a user waits for."""

import pytest

from fclbench.results.board import boards
from fclbench.results.store import find_summaries
from fclbench.results.tables import render
from support.records import make_record, make_rounds, write_records
from support.runs import play


@pytest.mark.parametrize("strategy", ["fedavg", "fedqcl"])
def test_small_run(benchmark, strategy):
    """The network is tiny, so most of the time is the engine's own."""
    assert benchmark(play, strategy).record.status == "complete"


def test_leaderboard_of_500_records(benchmark, tmp_path):
    rounds = make_rounds(50)
    grid = [(f"method-{row}", seed) for row in range(100) for seed in range(5)]
    write_records(tmp_path, (make_record(name, seed, rounds=rounds) for name, seed in grid))
    assert "method-99" in benchmark(lambda: render(boards(find_summaries([tmp_path]))))
