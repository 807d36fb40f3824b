import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fclbench.errors import InputError
from fclbench.results.board import boards, frame, leaderboard, tidy
from fclbench.spec.settings import OUTSIDE_PROTOCOL, Settings
from support.records import make_record, write_records


def rows_of(*records):
    [board] = boards(records)
    return board.rows


def ranks(*records):
    return [(row.rank, row.label) for row in rows_of(*records)]


def test_a_row_holds_the_mean_and_sample_deviation_over_seeds():
    [row] = rows_of(*(make_record(seed=s, accuracy=a) for s, a in enumerate([0.2, 0.4, 0.9])))
    assert row.estimate("accuracy") == pytest.approx((0.5, 0.13**0.5))


def test_what_is_undefined_stays_undefined():
    [row] = rows_of(make_record(forgetting=None))
    assert row.estimate("accuracy") == (0.65, None)
    assert row.estimate("forgetting") == (None, None)


def test_without_a_test_rows_stand_by_mean_accuracy_and_none_outranks_another():
    assert ranks(
        make_record("last", accuracy=0.0),
        make_record("b", 0, accuracy=0.1),
        make_record("b", 1, accuracy=0.2),
        make_record("a", accuracy=0.15),
        make_record("first", accuracy=0.9),
    ) == [(1, "first"), (1, "a"), (1, "b"), (1, "last")]


@pytest.mark.parametrize("status", ["diverged", "failed"])
def test_a_lost_seed_unranks_its_row_and_stays_out_of_the_mean(status):
    steady, lucky = rows_of(
        make_record("lucky", 0, accuracy=0.9),
        make_record("lucky", 1, accuracy=0.0, status=status, energy=None),
        make_record("steady", accuracy=0.1),
    )
    assert (steady.rank, lucky.rank, lucky.count(status)) == (1, None, 1)
    assert lucky.estimate("accuracy") == (0.9, None)
    assert lucky.withheld is None


def test_a_seed_counts_once_by_its_newest_run():
    [row] = rows_of(make_record(minute=2, accuracy=0.3), make_record(minute=1, status="failed"))
    assert (row.rank, len(row.runs), row.estimate("accuracy").mean) == (1, 1, 0.3)


@pytest.mark.parametrize("code", ["source", "engine"])
def test_each_strategy_shows_its_newest_source(code):
    [board] = boards(
        [
            make_record("edited", 0, minute=9, accuracy=0.2, **{code: "new"}),
            make_record("edited", 0, minute=1),
            make_record("edited", 1, minute=2),
            make_record("untouched", minute=0),
        ]
    )
    assert board.older_runs == 2
    assert [row.estimate("accuracy").mean for row in board.rows] == [0.65, 0.2]


@pytest.mark.parametrize("key", sorted(OUTSIDE_PROTOCOL))
def test_a_setting_outside_the_protocol_makes_another_row(key):
    assert ranks(
        make_record(seed=0, settings={key: 2}),
        make_record(seed=1, settings={key: 3}),
        make_record("other", settings={key: 4}),
    ) == [(1, f"fedavg ({key}=2)"), (1, f"fedavg ({key}=3)"), (1, "other")]


def test_a_label_names_only_the_own_settings_that_differ():
    own = [{"er.strength": value, "er.balanced": True, "er.lr": value} for value in (1.0, 2.0)]
    assert [row.label for row in rows_of(*(make_record("er", settings=s) for s in own))] == [
        "er (strength=1.0, er.lr=1.0)",
        "er (strength=2.0, er.lr=2.0)",
    ]


@pytest.mark.parametrize("key", sorted(Settings.model_fields.keys() - OUTSIDE_PROTOCOL))
def test_a_setting_of_the_protocol_makes_another_board(key):
    found = boards([make_record(settings={key: 7}), make_record(settings={key: 8})])
    assert [board.differs for board in found] == [{key: 7}, {key: 8}]


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        ({"fingerprint": "sample"}, {"data": "sample"}),
        ({"scenario_version": 2}, {"version": 2}),
        ({"scenario": "wikiart", "settings": {"clients": 9}}, {}),
    ],
)
def test_other_data_version_or_scenario_makes_another_board(change, differs):
    _, other = boards([make_record(), make_record(**change)])
    assert other.differs == differs


def test_profiles_that_come_to_one_protocol_share_a_board():
    [board] = boards([make_record(seed=0, profile="smoke"), make_record(seed=1)])
    assert board.profile == "quick and smoke"


runs = st.tuples(
    st.sampled_from("abc"), st.integers(0, 2), st.integers(1, 2), st.sampled_from([0.1, 0.2, 0.7])
)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(runs, min_size=1, max_size=12), st.randoms())
def test_neither_the_order_of_records_nor_copies_of_them_matter(drawn, random):
    records = [
        make_record(name, seed, minute=minute, settings={"clients": clients}, accuracy=accuracy)
        for minute, (name, seed, clients, accuracy) in enumerate(drawn)
    ]
    shuffled = random.sample(records * 2, 2 * len(records))
    assert tidy(boards(shuffled)) == tidy(boards(records))


def test_the_frame_is_tidy_and_unrounded():
    records = [
        make_record(accuracy=1 / 3, forgetting=None),
        make_record(settings={"clients": 5}, status="failed"),
    ]
    table = frame(boards(records))
    assert table["accuracy"][0] == 1 / 3
    assert table["rank"].isna().tolist() == [False, True]
    assert table["forgetting"].dtype == table["accuracy_std"].dtype == "float64"
    assert [json.loads(key)["clients"] for key, _ in table.groupby("protocol")] == [3, 5]


def test_leaderboard_takes_folders_or_a_list_or_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours = write_records(tmp_path / "results", [make_record("ours", accuracy=0.9)])
    theirs = write_records(tmp_path / "theirs", [make_record("theirs")])
    assert leaderboard()["strategy"].tolist() == ["ours"]
    assert leaderboard(ours, "theirs")["strategy"].tolist() == ["ours", "theirs"]
    assert leaderboard([ours, theirs]).equals(leaderboard(ours, theirs))


def test_columns_match_in_any_case_and_a_typo_gets_a_suggestion():
    found = boards([make_record()])
    names = set(frame(found, ["strategy", "kWh", "BWT"]).columns)
    assert {"kwh", "kwh_std", "bwt", "bwt_std"} <= names
    assert "accuracy" not in names
    with pytest.raises(InputError, match="Did you mean 'forgetting'"):
        frame(found, ["forgeting"])
    with pytest.raises(InputError, match="No column"):
        frame(found, " , ")
