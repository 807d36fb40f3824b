import pytest

import fclbench
from fclbench.results.record import Round
from support.records import make_record, write_records

ROUNDS = [
    Round(task=0, round=0, losses={0: 1.0, 1: 3.0}, log={"queue.0": {"0": 2.0, "1": 4.0}}),
    Round(task=1, round=0, losses={0: 1.0, 1: None}, accuracy=0.65, accuracies=[0.5, 0.8]),
]
FAILED = make_record(status="failed", accuracy=None, client_accuracy=[], energy=None)


@pytest.fixture
def folder(tmp_path):
    own = make_record("er", 7, rounds=ROUNDS, settings={"er.strength": 2.0}, accuracy=1 / 3)
    return write_records(tmp_path, [FAILED, own])


def test_runs_hold_every_record_with_its_settings(folder):
    table = fclbench.runs(folder)
    assert table.status.tolist() == ["failed", "complete"]
    assert table.accuracy.isna().tolist() == [True, False]
    assert table.loc[1, ["seed", "accuracy", "er.strength"]].tolist() == [7, 1 / 3, 2.0]


def test_rounds_hold_the_curves_and_the_log(folder):
    table = fclbench.rounds(folder)[["run", "step", "loss", "task_accuracy", "log.queue.0"]]
    assert table.fillna(-1).to_numpy().tolist() == [[1, 0, 2, -1, 3], [1, 1, -1, 0.8, -1]]


def test_clients_join_their_runs(folder):
    table = fclbench.clients(folder).merge(fclbench.runs(folder)[["run", "er.strength"]])
    assert table[["name", "train_size", "accuracy", "er.strength"]].to_numpy().tolist() == [
        ["client 0", 480, 0.6, 2.0],
        ["client 1", 480, 0.65, 2.0],
        ["client 2", 480, 0.7, 2.0],
    ]


@pytest.mark.parametrize("read", [fclbench.rounds, fclbench.clients])
def test_a_frame_without_lines_keeps_its_columns(read, tmp_path):
    assert read(write_records(tmp_path, [FAILED]))[["strategy", "accuracy"]].shape == (0, 2)
