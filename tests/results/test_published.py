"""Published rows, alone and beside a user's."""

import shutil
from pathlib import Path

import pytest

import fclbench
from fclbench.results import published
from support import cli
from support.publications import publish, write_plan
from support.records import make_energy, make_record, write_records

SEEDS = range(5)


def row(strategy, accuracy, seeds=SEEDS, **fields):
    return [
        make_record(strategy, seed, accuracy=accuracy + seed / 1000, **fields) for seed in seeds
    ]


def mine(*rows):
    write_records(Path("results"), [run for each in rows for run in each])


def printed(line="leaderboard"):
    done = cli.fclbench(line)
    assert done.code == 0, done.err
    return " ".join(done.out.split())


def ranks(**options):
    table = fclbench.leaderboard(**options)
    return list(zip(table.label, table["rank"].fillna(0), strict=True))


@pytest.fixture(autouse=True)
def publication(tmp_path, monkeypatch):
    fingerprint = make_record().data.fingerprint
    boards = [
        {"name": "toy", "fingerprint": fingerprint},
        {"name": "later", "scenario": "other", "fingerprint": "f"},
    ]
    made = write_plan(
        tmp_path / "leaderboard", boards, strategies=["fedavg", "er-fl", "ridge"], seeds=[*SEEDS]
    )
    publish(made, row("fedavg", 0.4, model_sha256="a", keeps_images=False))
    publish(made, row("er-fl", 0.8, kwh=3e-7, forgetting=0.1, engine="engine-0", keeps_images=True))
    monkeypatch.setattr(published, "FOLDER", made.folder)
    monkeypatch.chdir(tmp_path)
    return made


def test_without_results_they_are_shown_with_what_is_missing():
    text = printed()
    assert "toy/digits (a toy copy)" in text
    assert "Published: all rows; only 2 of 3 planned rows are done, so no rank is final" in text
    assert "Still to be published: ridge." in text
    assert "another version" not in text
    assert "No row is published yet for later." in cli.fclbench("leaderboard").err
    table = fclbench.leaderboard()
    assert ranks() == [("er-fl", 1), ("fedavg", 2)]
    assert (list(table.published), list(table.missing_rows)) == ([True, True], [1, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "There is no folder nowhere"),
        ("results", "There are no records in results"),
        ("--no-published", "There are no records in results"),
        ("results --only-published", "reads no folder"),
        ("--no-published --only-published", "leave nothing"),
    ],
)
def test_they_never_stand_in_for_what_was_asked_for(arguments, message):
    Path("results").mkdir()
    done = cli.fclbench(f"leaderboard {arguments}")
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_with_no_row_published_and_no_results_there_is_nothing_to_show(publication):
    shutil.rmtree(publication.rows)
    assert "There is no folder results" in cli.fclbench("leaderboard").err
    assert "No row is published yet." in cli.fclbench("leaderboard --only-published").err


@pytest.mark.parametrize("source", ["source-1", "edited"])
def test_a_users_runs_neither_hide_nor_join_them(source):
    mine(row("fedavg", 0.6, minute=9, source=source))
    assert ranks() == [("er-fl§", 1), ("fedavg", 2), ("fedavg§", 3)]
    assert ranks(published=False) == [("fedavg", 1)]
    assert ranks(published="only") == [("er-fl", 1), ("fedavg", 2)]
    assert "Published: the rows marked §" in printed()
    assert "hidden" not in printed()


def test_a_folder_that_holds_them_does_not_double_them():
    assert list(fclbench.leaderboard("leaderboard").label) == ["er-fl", "fedavg"]


@pytest.mark.parametrize("seeds", [[0], [5, 6, 7], [3, 4, 5]])
def test_a_row_without_their_seeds_leaves_their_ranks_tested(seeds):
    mine(row("new", 0.6, seeds), row("other", 0.1, seeds))
    assert ranks() == [("er-fl§", 1), ("new", 0), ("fedavg§", 2), ("other", 0)]
    assert fclbench.leaderboard().tested.all()
    assert "no claim: new, other. Run with --seeds 0,1,2,3,4." in printed()


def test_three_of_their_seeds_are_enough_and_the_table_says_so():
    mine(row("new", 0.6, [0, 1, 2]))
    assert ranks() == [("er-fl§", 1), ("new", 2), ("fedavg§", 3)]
    assert "On all their 5 seeds the published rows may rank otherwise." in printed()


def test_rows_that_together_leave_too_few_seeds_are_unranked():
    mine(row("a", 0.6, [0, 1, 2]), row("b", 0.5, [2, 3, 4]), row("c", 0.9))
    assert dict(ranks()) == {"c": 1, "er-fl§": 2, "a": 0, "b": 0, "fedavg§": 3}


def test_on_other_hardware_the_user_keeps_their_energy_but_gains_no_place_on_the_front():
    mine(row("new", 0.6, kwh=5e-7, energy=make_energy(hardware="Laptop")))
    table = fclbench.leaderboard().set_index("strategy")
    assert table.kwh.dropna().to_dict() == {"new": 5e-7}
    assert not table.pareto["new"]
    text = printed()
    assert "Energy: modelled, on Laptop" in text
    assert "(1.50×)" in text
    assert "front of mean accuracy, forgetting and disparity." in text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fingerprint": "hub"}, "they ran on other data (a toy copy; 1,800 images"),
        ({"scenario_version": 2}, "they are of version 1"),
    ],
)
def test_a_run_of_their_protocol_is_told_why_it_stands_apart(change, cause):
    mine(row("new", 0.6, **change))
    assert ranks() == [("new", 1)]
    assert cause in printed()


def test_other_protocols_and_compare_are_left_as_they_are():
    mine(row("new", 0.6, settings={"alpha": 5}))
    assert printed() == printed("leaderboard --no-published")
    write_records(Path("same"), row("new", 0.6))
    assert "fedavg" not in printed("compare same same")


def test_a_repeat_is_told_whether_its_models_are_the_published_ones():
    mine(row("fedavg", 0.4, [0], model_sha256="a"), row("fedavg", 0.4, [1], model_sha256="b"))
    assert "its model_sha256 in 1 of 2 seeds. Another processor" in printed()


def test_the_report_has_them_even_if_no_row_of_the_users_may_stand():
    mine(row("new", 0.6, keeps_images=True))
    printed("report --html page.html --no-raw-images")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "fedavg§" in page
    assert "Left out for keeping raw images: er-fl§, new." in page
