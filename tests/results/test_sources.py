"""Which code's runs a board shows."""

from fclbench.results.board import boards, leaderboard
from fclbench.results.store import mark_wanted
from fclbench.results.tables import render
from support.records import make_record, write_records


def test_a_return_to_earlier_code_shows_its_runs_again(tmp_path):
    first = make_record(source="a", minute=0, accuracy=0.5)
    write_records(tmp_path, [first, make_record(source="b", minute=1, accuracy=0.1)])
    written = (tmp_path / "run0/record.json").read_bytes()
    assert list(leaderboard(tmp_path).accuracy) == [0.1]
    mark_wanted({tmp_path / "run0": first})
    assert list(leaderboard(tmp_path).accuracy) == [0.5]
    assert (tmp_path / "run0/record.json").read_bytes() == written


def test_reusing_the_newest_code_writes_nothing(tmp_path):
    newest = make_record(source="b", minute=1)
    write_records(tmp_path, [make_record(source="a", minute=0), newest])
    mark_wanted({tmp_path / "run1": newest})
    assert not list(tmp_path.rglob("wanted"))


def test_rows_from_another_engine_are_named():
    old, new = make_record("er-fl", engine="old", minute=0), make_record("fedavg", minute=1)
    assert "The runs of er-fl were trained by another version" in render(boards([old, new]))
    assert "another version" not in render(boards([new]))
