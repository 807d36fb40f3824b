"""Searching: the same choice however it is run, and nothing for a board to find."""

import shutil

import pytest

import fclbench
from fclbench import Strategy, hyper
from fclbench.engine.checkpoint import Checkpoint
from fclbench.engine.trial import read_trial
from fclbench.studies.tuning import race
from support import cli
from support.runs import TINY

SETS = " ".join(f"--set {key}={value}" for key, value in TINY.items())


def tune(out, strategy="er-fl", trials=4, workers=1, **options):
    options = {"settings": TINY, "trials": trials, "workers": workers, "out": out} | options
    (outcome,) = fclbench.tune("digits", strategy, **options)
    return outcome


def trials_in(out):
    return {p.parent.relative_to(out): read_trial(p.parent) for p in out.rglob("trial.json")}


def states(out):
    return {folder: record.state_sha256 for folder, record in trials_in(out).items()}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    return out, tune(out)


@pytest.fixture
def saves(monkeypatch):
    """The rounds that a trial had done, each time that it finished one or paused."""
    seen, save = [], Checkpoint.save_if_due

    def spy(self, journal, state):
        seen.append(len(journal.rounds))
        save(self, journal, state)

    monkeypatch.setattr(Checkpoint, "save_if_due", spy)
    return seen


def test_the_best_finisher_is_chosen_and_the_others_stopped_early(plain):
    out, outcome = plain
    records = trials_in(out).values()
    finishers = [record for record in records if len(record.accuracy_matrix) == TINY["tasks"]]
    (best,) = (each for each in finishers if outcome.tuned.values.items() <= each.settings.items())
    assert len({folder.parent for folder in trials_in(out)}) == 4 > len(finishers)
    assert outcome.tuned.accuracy == best.metrics.accuracy >= outcome.tuned.default_accuracy
    assert best.metrics.accuracy == max(each.metrics.accuracy for each in finishers)
    assert not list(out.rglob("checkpoint"))


def test_no_run_can_take_a_trials_seed_and_no_board_finds_a_trial(plain):
    out, _ = plain
    (seed,) = {record.seed for record in trials_in(out).values()}
    with pytest.raises(fclbench.InputError, match="seed"):
        fclbench.run("digits", "fedavg", seeds=seed, out=out)
    for command in f"leaderboard {out}", f"compare {out} {out}":
        assert "no records" in cli.fclbench(command).err


def test_workers_change_nothing(plain, tmp_path):
    assert tune(tmp_path, workers=2) == plain[1]
    assert states(tmp_path) == states(plain[0])


def test_a_trial_goes_on_from_its_checkpoint_and_ends_as_if_it_never_paused(plain, saves, tmp_path):
    tune(tmp_path)
    assert saves.count(1) == 4
    for folder in tmp_path.rglob("task3"):
        shutil.rmtree(folder)
    assert tune(tmp_path) == plain[1]
    assert saves.count(1) > 4
    assert states(tmp_path) == states(plain[0])


@pytest.mark.parametrize("at", [3, 10, 22])
def test_an_interruption_changes_nothing(at, plain, saves, tmp_path, monkeypatch):
    spy = Checkpoint.save_if_due

    def interrupt(*arguments):
        spy(*arguments)
        if len(saves) == at:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save_if_due", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tune(tmp_path)
    assert tune(tmp_path) == plain[1]
    assert saves.count(1) == 4
    assert states(tmp_path) == states(plain[0])


def test_trials_that_race_again_end_as_if_they_had_never_been_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(race, "_COLLAPSED", float("inf"))
    again = tune(tmp_path / "again")
    monkeypatch.setattr(race, "_FEWEST_KEPT", 4)
    assert again == tune(tmp_path / "never")
    assert states(tmp_path / "again") == states(tmp_path / "never")
    assert not list(tmp_path.rglob("checkpoint"))


def test_a_finished_search_trains_nothing(plain, saves):
    assert tune(plain[0]) == plain[1]
    assert saves == []


def test_several_seeds_are_averaged_and_count_towards_the_budget(tmp_path):
    tuned = tune(tmp_path, trials=1, seeds=[0, 1]).tuned
    ends = [
        r.metrics.accuracy for folder, r in trials_in(tmp_path).items() if folder.name == "task3"
    ]
    assert (tuned.accuracy, tuned.budget) == (pytest.approx(sum(ends) / 2), 2)


class Brittle(Strategy):
    fault: str = hyper("nan", search=("nan", "none"))

    def loss(self, client, batch):
        return super().loss(client, batch) * {"nan": float("nan"), "none": 1}[self.fault]


def test_a_diverged_trial_just_loses(tmp_path):
    tuned = tune(tmp_path, Brittle).tuned
    assert (tuned.values["Brittle.fault"], tuned.default_accuracy) == ("none", None)


@pytest.mark.parametrize(("fault", "status"), [("nan", "diverged"), ("typo", "failed")])
def test_nothing_is_stored_if_all_trials_diverge_or_one_fails(fault, status, tmp_path):
    outcome = tune(tmp_path, Brittle, trials=2, settings=TINY | {"brittle.fault": fault})
    assert (outcome.status, outcome.tuned) == (status, None)
    assert not (tmp_path / "tuned").exists()
    assert not list(tmp_path.rglob("record.json"))


def test_the_command_names_edges_and_a_failure_stops_no_other_strategy(tmp_path):
    file = tmp_path / "broken.py"
    file.write_text("import fclbench\nclass B(fclbench.Strategy):\n def fit(s, c): 1 / 0\n")
    options = f"--trials 2 --workers 1 --out {tmp_path} {SETS}"
    done = cli.fclbench(f"tune --scenario digits --strategy {file},fedavg {options}")
    assert done.code == 1
    assert "broken: a trial failed, so nothing was chosen. ZeroDivisionError" in done.out
    assert "lies at the edge of its range" in done.out
    assert [path.name for path in (tmp_path / "tuned/digits").iterdir()] == ["fedavg"]


def test_a_dry_run_counts_the_trials_and_writes_nothing(tmp_path):
    out = tmp_path / "results"
    done = cli.fclbench(f"tune --scenario digits --strategy er-fl --trials 7 --out {out} --dry-run")
    assert ["er-fl", "7"] in [line.split()[:2] for line in done.out.splitlines()]
    assert not out.exists()


@pytest.mark.parametrize("trials", [0, 1_001, 2.5, True])
def test_a_bad_budget_is_refused(trials, tmp_path):
    with pytest.raises(fclbench.InputError, match="from 1 to 1,000"):
        tune(tmp_path, trials=trials)
