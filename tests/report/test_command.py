import shlex
from pathlib import Path

from fclbench.results.board import boards
from fclbench.results.report.command import command, needed_files
from fclbench.results.store import find_summaries
from support.cli import fclbench
from support.records import make_record
from support.reports import chart_names, commands


def test_the_pages_command_trains_the_same_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    original = fclbench(
        "run --scenario digits --strategy fedqcl --profile smoke --seeds 3 --workers 1 --out first "
        "--set tasks=2 --set online=true --set lr=0.0123456789 --set fedqcl.delta=1e-5"
    )
    assert original.code == 0, original.err
    assert fclbench("report first --html report.html").out == "report.html\n"
    page = Path("report.html").read_text(encoding="utf-8")
    assert "queues" in chart_names(page)

    (line,) = commands(page)
    repeated = fclbench(line.removeprefix("fclbench "))
    assert repeated.code == 0, repeated.err
    first, second = find_summaries([Path("first"), Path("repeat")])
    assert first.model_sha256 == second.model_sha256 is not None
    assert first.settings == second.settings


def test_a_shell_reads_awkward_names_and_values_as_they_are():
    name = "it's $(mine); ok"
    settings = {"lr": 0.5, "max_train": None, f"{name}.mode": "A b", f"{name}.cap": None}
    records = [
        make_record(name, seed, scenario="my art", settings=settings, overrides=["max_train"])
        for seed in (4, 1)
    ]
    (row,) = boards(records)[0].rows
    assert shlex.split(command(row)) == [
        *["fclbench", "run", "--scenario", "my art.toml", "--strategy", f"{name}.py"],
        *["--profile", "quick", "--seeds", "1,4", "--device", "cpu", "--out", "repeat"],
        *["--set", "lr=0.5", "--set", "max_train=none", "--set", f"{name}.mode=A b"],
    ]
    assert needed_files(row) == ["my art.toml", f"{name}.py"]


def test_another_model_is_given_its_image_size():
    (row,) = boards([make_record(overrides=["model"])])[0].rows
    assert command(row).endswith("--set model=cnn4 --set image_size=32")
