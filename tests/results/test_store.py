import errno
import json
import os

import pytest

from fclbench.errors import InputError
from fclbench.results.store import RECORD, find_records, find_summaries, read_record, write_record
from support.records import make_record, make_rounds, write_records


def test_a_record_comes_back_as_written(tmp_path):
    record = make_record("méthode", accuracy=1 / 3, bwt=None, rounds=make_rounds(7))
    write_record(tmp_path / "new" / "run", record)
    assert read_record(tmp_path / "new" / "run") == record
    assert find_records([tmp_path]) == [record]


def test_a_summary_is_the_record_without_its_rounds(tmp_path):
    record = make_record(rounds=make_rounds(2))
    [summary] = find_summaries([write_records(tmp_path, [record])])
    assert summary.model_dump() == record.model_dump(exclude={"rounds", "partition"})


def test_a_full_disk_leaves_the_old_record_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_record(tmp_path, make_record(accuracy=0.1))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_record(tmp_path, make_record(accuracy=0.9))
    assert read_record(tmp_path).metrics.accuracy == 0.1
    assert [path.name for path in tmp_path.iterdir()] == [RECORD]


def test_an_absent_record_is_none(tmp_path):
    assert read_record(tmp_path / "run") is None


def edited(**fields):
    return json.dumps(make_record().model_dump(mode="json") | fields).encode()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        pytest.param(b"", "damaged", id="empty"),
        pytest.param(edited()[:200], "damaged", id="cut short"),
        pytest.param(b"\xff\x00\xfe", "damaged", id="binary"),
        pytest.param(b"[]", "damaged", id="a list"),
        pytest.param(b"[" * 100_000, "damaged", id="nested"),
        pytest.param(edited(metrics={"accuracy": float("nan")}), "metrics.accuracy", id="NaN"),
        pytest.param(edited(settings={"lr": float("inf")}), "settings.lr", id="infinite"),
        pytest.param(b'{"format": 2}', "upgrade fclbench", id="newer"),
    ],
)
def test_an_unreadable_record_is_named_and_the_others_are_read(tmp_path, capsys, content, reason):
    write_records(tmp_path, [make_record(seed=0), make_record(seed=1)])
    (tmp_path / "run0" / RECORD).write_bytes(content)
    assert read_record(tmp_path / "run0") is None
    assert [record.seed for record in find_records([tmp_path])] == [1]
    output, errors = capsys.readouterr()
    assert output == ""
    assert str(tmp_path / "run0" / RECORD) in errors
    assert reason in errors


def test_a_file_reached_twice_counts_once(tmp_path):
    results = write_records(tmp_path / "results", [make_record()])
    (tmp_path / "link").symlink_to(results)
    assert len(find_records([tmp_path, results, results / "run0", tmp_path / "link"])) == 1


def test_a_missing_folder_is_refused_even_beside_a_good_one(tmp_path):
    with pytest.raises(InputError, match=r"no folder .*typo.*fclbench run"):
        find_records([write_records(tmp_path, [make_record()]), tmp_path / "typo"])


def test_an_unfinished_run_is_no_record(tmp_path):
    (tmp_path / "run" / "checkpoint").mkdir(parents=True)
    with pytest.raises(InputError, match=r"no records in .*fclbench run"):
        find_records([tmp_path])
