import subprocess
import sys

import pytest
from rich.cells import cell_len
from typer.testing import CliRunner

from fclbench.cli import app
from fclbench.errors import InputError
from support.records import make_record, write_records


def invoke(*arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def folders(tmp_path):
    def write(baseline, new):
        return write_records(tmp_path / "baseline", baseline), write_records(tmp_path / "new", new)

    return write


def test_the_exit_code_follows_the_verdict(folders):
    both = folders(
        [make_record(seed=0), make_record(seed=1)],
        [make_record(seed=0, accuracy=0.6), make_record(seed=1, accuracy=0.62)],
    )
    strict, lenient = invoke(*both), invoke(*both, "--tolerance", "accuracy=5")
    assert (strict.exit_code, lenient.exit_code) == (1, 0)
    assert "accuracy 65.0% 61.0% -4.0 pt -16.7 to +8.7 1 pt WORSE" in " ".join(
        strict.stdout.split()
    )
    assert strict.stdout.endswith("- fedavg on digits, profile quick: accuracy\n")
    assert lenient.stdout.endswith("No regression in 1 row\n")


def test_the_table_fits_a_terminal(folders):
    name = "方法" * 60
    both = folders(
        [make_record(name, seed, bytes_up=1, bytes_down=999_900_000) for seed in (0, 1)],
        [make_record(name, seed, accuracy=seed, bytes_up=10**seed * 10**12) for seed in (0, 1)],
    )
    result = invoke(*both, "--tolerance", "accuracy=0.125")
    assert max(map(cell_len, result.stdout.splitlines())) <= 80


@pytest.mark.parametrize(
    ("format", "written"),
    [("table", r"<b>|[red]*\x1b"), ("Markdown", r"&lt;b&gt;\|\[red\]\*\\x1b")],
)
def test_a_name_stays_text(folders, format, written):
    name = "<b>|[red]*\x1b"
    result = invoke(*folders([make_record(name)], [make_record(name, kwh=1)]), "--format", format)
    assert result.stdout.count(written) == 2


def test_markdown_has_a_table_for_each_row(folders):
    records = [make_record("a"), make_record("b")]
    lines = invoke(*folders(records, records), "--format", "markdown").stdout.splitlines()
    assert lines[:2] == ["### a on digits, profile quick, seed 0", ""]
    assert sum(line.startswith("| metric ") for line in lines) == 2


def test_bad_input_is_named(folders, tmp_path):
    baseline, new = folders([make_record()], [make_record()])
    for arguments, message in [
        ((baseline, tmp_path / "absent"), "no folder"),
        ((baseline, tmp_path), "inside the other"),
        ((baseline, new, "--format", "csv"), "Unknown format"),
    ]:
        with pytest.raises(InputError, match=message):
            invoke(*arguments)


def test_it_needs_no_torch(folders):
    script = "import sys; sys.modules['torch'] = None; from fclbench.cli import main; main()"
    line = [sys.executable, "-c", script, "compare", *folders([make_record()], [make_record()])]
    assert subprocess.run(line, capture_output=True, check=False).returncode == 0
