import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from fclbench.cli.leaderboard import leaderboard
from fclbench.errors import InputError
from support.records import make_record, write_records


def invoke(*arguments):
    app = typer.Typer()
    app.command()(leaderboard)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_it_reads_results_by_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_records(tmp_path / "results", [make_record()])
    assert invoke().stdout.startswith("digits, profile quick\n")


def test_a_damaged_record_does_not_spoil_the_document(tmp_path):
    first = write_records(tmp_path / "first", [make_record("a")])
    second = write_records(tmp_path / "second", [make_record("b")])
    (second / "record.json").write_text("{")
    result = invoke(first, second, "--columns", "BWT, seconds", "--format", "json")
    rows = json.loads(result.stdout)
    assert [(row["strategy"], row["bwt"], row["seconds"]) for row in rows] == [
        ("a", -0.4, 1.5),
        ("b", -0.4, 1.5),
    ]
    assert "damaged" in result.stderr


def test_an_empty_folder_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="no records"):
        invoke(tmp_path)


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("fclbench.results.metrics, fclbench.results.store, fclbench.cli.leaderboard", "pandas"),
        ("fclbench.results.tables", "torch"),
    ],
)
def test_heavy_libraries_stay_unimported(modules, unwanted):
    script = f"import sys, {modules}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
