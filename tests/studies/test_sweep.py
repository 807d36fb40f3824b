import re
import shlex
from pathlib import Path

import pytest

import fclbench
from fclbench.studies import sweep as study
from support import cli
from support.paintings import write_classes

PAGE = (Path(__file__).parents[2] / "docs/sweeps.md").read_text(encoding="utf-8")
ABLATIONS = re.findall(r"^fclbench (sweep .*--profile paper.*)", PAGE, re.MULTILINE)
SMALL = "sweep --scenario digits --profile smoke --set max_train=40 --workers 1"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sweep_shows_what_single_runs_give_and_draws_its_key():
    done = cli.fclbench(f"{SMALL} --strategy er-fl,fedavg --set ER-FL.strength=0,2")
    assert done.code == 0
    assert sorted(fclbench.runs().strategy) == ["er-fl", "er-fl", "fedavg"]
    for strength in (0.0, 2.0):
        settings = {"max_train": 40, "er-fl.strength": strength}
        [alone] = fclbench.run(
            "digits", "er-fl", profile="smoke", settings=settings, out="alone", workers=1
        )
        assert f"{strength} er-fl {100 * alone.metrics.accuracy:.1f}" in " ".join(done.out.split())
    assert " fedavg " in done.out
    assert "digits er-fl seed 0 (er-fl.strength=2.0): " in done.err
    assert "digits fedavg seed 0: " in done.err
    assert sorted(file.suffix for file in Path("results/sweeps").iterdir()) == [".pdf", ".png"]


def test_keys_are_crossed_and_seeds_may_come_from_a_generator():
    settings = {"alpha": [0.1, 10], "tasks": range(1, 3), "max_train": 20}
    records = fclbench.sweep(
        "digits", "fedavg", profile="smoke", seeds=iter([4]), settings=settings, workers=1
    )
    points = [(run.settings["alpha"], run.settings["tasks"], run.seed) for run in records]
    assert points == [(0.1, 1, 4), (0.1, 2, 4), (10, 1, 4), (10, 2, 4)]


def test_a_flaw_of_the_data_is_told_once():
    write_classes(Path("art"), {"a": 10, "b": 10, "rare": 2})
    Path("art.toml").write_text('model = "mlp"\ntasks = 1\n[data]\nfolder = "art"')
    done = cli.fclbench("sweep --scenario art.toml --strategy fedavg --set rounds=1,2 --workers 1")
    assert done.code == 0
    assert done.err.count("Classes with no test image: rare.") == 1


def counted(count):
    return ",".join(map(str, range(1, count + 1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set alpha=1,-1", "alpha = '-1'"),
        ("--set alpha=1,,2", "alpha = ''"),
        ("--set alhpa=1,2", "Did you mean 'alpha'"),
        ("--set er-fl.strength=1,much", "er-fl.strength = 'much'"),
        ("--set fedqcl.v=1,2", "not among the strategies"),
        ("--set tasks=2,50", "tasks"),
        ("--set online=false,true --set epochs=2", "epochs must be 1"),
        ("--set alpha=1", "nothing to sweep"),
        ("--set alpha=1,2 --tuned", "is not tuned"),
        (f"--set alpha={counted(40)} --set rounds={counted(40)}", "1,600 combinations"),
        (f"--set alpha=1,2 --seeds {counted(5_001)}", "10,002 runs"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_input_is_refused_before_any_training(options, message):
    done = cli.fclbench(f"{SMALL} --strategy er-fl {options}")
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert not list(Path().rglob("record.json"))


def test_every_ablation_of_the_papers_is_documented():
    swept = {key for line in ABLATIONS for key in re.findall(r"--set (\S+)=\S*,", line)}
    assert swept >= {f"fedcurv-dr.{name}" for name in ("interval", "decay", "strength")}
    assert swept >= {"alpha", "memory", "clients", "epochs", "tasks", "online"}
    assert swept >= {"fedqcl.v", "fedqcl.delta"}


@pytest.mark.parametrize("line", ABLATIONS, ids=lambda line: line.split()[-1])
def test_a_documented_ablation_plans_a_contest_for_each_value(line, monkeypatch):
    planned = []
    monkeypatch.setattr(study, "run_contests", lambda plan, *_, **__: planned.extend(plan) or [])
    assert cli.fclbench(line).code == 0
    assert len(planned) == len(shlex.split(line)[-1].split(","))


NOTING = """
from fclbench import Strategy, Struct


class Note(Struct):
    task: int


class Noting(Strategy):
    def note(self, client):
        return Note(client.task)

    def end_task(self, server):
        assert all(isinstance(note, Note) for note in server.ask(self.note, server.clients))
"""


def test_a_files_structs_are_the_same_classes_in_every_run(tmp_path):
    (file := tmp_path / "noting.py").write_text(NOTING)
    settings = {"clients": [2, 3], "tasks": 1, "rounds": 1, "max_train": 20}
    records = fclbench.sweep("digits", file, settings=settings, out=tmp_path, workers=1)
    assert [record.error for record in records] == [None, None]
