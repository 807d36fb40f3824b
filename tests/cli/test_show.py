import re
import shutil

import pytest
from typer.testing import CliRunner

from fclbench.cli import app
from fclbench.errors import InputError
from support.paintings import HEADER, write_classes, write_csv, write_paintings

MANIFEST = """[data]
manifest = "list.csv"
image = "file"
label = "genre"
task = "style"
client = "museum"
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FCLBENCH_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def show(tmp_path):
    def show(text):
        (tmp_path / "mine.toml").write_text('model = "mlp"\n' + text)
        return CliRunner().invoke(app, ["show", "mine.toml"])

    return show


def lines(result):
    return [re.split(r"  +", line.strip()) for line in result.stdout.splitlines()]


def test_a_built_in_scenario_touches_no_data(tmp_path):
    result = CliRunner().invoke(app, ["show", "digits"])
    assert ["rounds", "5", "2"] in lines(result)
    assert not (tmp_path / "cache").exists()


def test_counts_go_by_real_names(show, tmp_path):
    write_csv(tmp_path / "list.csv", [HEADER, *write_paintings(tmp_path, each=5)])
    result = show(MANIFEST)
    assert result.exit_code == 0
    for row in ["Naïve Art", "36", "9"], ["Städel", "24", "6", "12", "12"], ["007", "24", "6"]:
        assert row in lines(result)
    assert "Nothing was found" in result.stdout


def test_what_would_spoil_a_result_is_named(show, tmp_path):
    rows = [
        [*row, "test" if n % 2 else "train", n] for n, row in enumerate(write_paintings(tmp_path))
    ]
    rows[4][5] = rows[5][5]
    shutil.copy(tmp_path / rows[0][0], tmp_path / "copy.png")
    rows.append(["copy.png", "[red]rare\x1b", "Realism", "Louvre", "test", ""])
    write_csv(tmp_path / "list.csv", [[*HEADER, "part", "object"], *rows])
    output = show(MANIFEST + 'split = "part"\ngroup = "object"').stdout
    assert "Classes with no training image: [red]rare\\x1b." in output
    assert "Clients with no training data: Louvre." in output
    assert re.search(r"Identical images in both .*row 2 .*étude 0.* = row 38 .*copy", output)
    assert re.search(r"Identical images under two labels: .*copy", output)
    assert "Groups in both the training and the test split: 1." in output
    assert "\x1b" not in output


def test_a_task_that_cannot_run_is_refused_after_the_counts(show, tmp_path):
    write_classes(tmp_path / "art", {"common": 10, "rare": 2})
    result = show('clients = 20\n[data]\nfolder = "art"')
    assert ["rare", "2", "0"] in lines(result)
    assert "Classes with no test image: rare." in result.stdout
    assert "Clients with no training data: client" in result.stdout
    assert isinstance(result.exception, InputError)
    assert "Task 2 of art (rare)" in str(result.exception)


def test_a_mistyped_model_is_refused_before_any_image_is_read(tmp_path):
    (tmp_path / "mine.toml").write_text('model = "cnn5"\n[data]\nfolder = "absent"')
    result = CliRunner().invoke(app, ["show", "mine.toml"])
    assert "Did you mean 'cnn4'" in str(result.exception)
