import pytest

from fclbench.results.board import boards
from fclbench.results.columns import COSTS
from fclbench.results.tables import render
from support.records import make_energy, make_record

UNLIKE = [
    ({"energy": make_energy(hardware="Other CPU")}, "other hardware (Other CPU, cpu)"),
    ({"device": "mps"}, "other hardware (Test CPU, mps)"),
    ({"energy": make_energy("measured")}, "metered, not modelled"),
    ({"energy": make_energy(joules_per_cpu_second=9.0)}, "another constant"),
    ({"energy": make_energy(disturbed=True)}, "another program"),
    ({"energy": None}, "not recorded"),
]


def rows_and_text(*records):
    [board] = boards(records)
    return {row.strategy: row for row in board.rows}, " ".join(render([board]).split())


@pytest.mark.parametrize(("change", "reason"), UNLIKE)
def test_a_row_on_other_terms_keeps_its_rank_and_loses_its_costs(change, reason):
    odd = make_record("odd", minute=5, accuracy=0.9, **change)
    rows, text = rows_and_text(make_record("a"), make_record("b"), odd)
    assert rows["odd"].rank == 1
    assert rows["odd"].estimate("bytes_up").mean == 1_200_000
    assert [rows["odd"].estimate(metric).mean for metric in COSTS] == [None] * 4
    assert rows["a"].estimate("kwh").mean == 2e-7
    assert "Energy: modelled, on Test CPU" in text
    assert "withheld for odd" in text
    assert reason in text


@pytest.mark.parametrize("change", [change for change, _ in UNLIKE])
def test_seeds_on_unlike_terms_share_no_mean(change):
    rows, text = rows_and_text(make_record(seed=0), make_record(seed=1, **change))
    assert rows["fedavg"].estimate("kwh") == (None, None)
    assert rows["fedavg"].estimate("accuracy") == (0.65, 0.0)
    assert "Energy: none to compare" in text


def test_the_newest_terms_win_a_tie():
    new = make_record("new", minute=1, energy=make_energy(hardware="New CPU"))
    rows, _ = rows_and_text(make_record("a-old"), new, make_record("lost", status="failed"))
    assert rows["new"].withheld is None
    assert rows["a-old"].withholds("kwh")


def test_a_grid_whose_last_run_was_alone_shows_every_figure_and_says_so():
    rows, text = rows_and_text(
        make_record("a", 0, energy=make_energy("shared"), device="cuda:0"),
        make_record("b", 0, energy=make_energy("shared"), device="cuda:1"),
        make_record("b", 1, energy=make_energy("measured"), device="cuda:0"),
    )
    assert [row.estimate("kwh").mean for row in rows.values()] == [2e-7, 2e-7]
    assert "Energy: measured and shared" in text
    assert "Some runs of b were measured alone" in text
