"""From a plan to published rows, with real runs on digits."""

import json
import re
import shutil
from pathlib import Path

import pytest

import fclbench
from fclbench.data.collection import Collection
from fclbench.data.prepare import prepare
from fclbench.results import published
from fclbench.results.store import find_records
from fclbench.spec.scenario import find_scenario
from fclbench.strategies.ridge import Ridge
from fclbench.studies.publishing import pages
from fclbench.studies.publishing import remake as remaking
from fclbench.studies.publishing.entries import entries
from fclbench.studies.publishing.remake import remake
from fclbench.studies.publishing.rows import stale_rows
from support import cli
from support.publications import write_plan
from support.runs import TINY

SETTINGS = TINY | {"tasks": 2}
SETS = " ".join(f"--set {key}={value}" for key, value in SETTINGS.items())
STRATEGIES = ["fedqcl", "ridge", "solo"]


def plan_in(root, board=None, **keys):
    fingerprint = Collection.open(prepare(find_scenario("digits").source, 8, None)).fingerprint
    toy = {"name": "toy", "fingerprint": fingerprint, "settings": SETTINGS} | (board or {})
    return write_plan(root / "leaderboard", [toy], **{"strategies": STRATEGIES} | keys)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows_of(publication):
    return sorted(row.name for row in publication.rows.glob("*/*"))


def edit_records(folder, change):
    for path in folder.rglob("record.json"):
        record = json.loads(path.read_text())
        change(record)
        path.write_text(json.dumps(record))


def without_drawing(patch):
    patch.setattr(pages, "page", lambda *_: "")
    patch.setattr(pages, "as_svg_file", lambda *_: "")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("clone")
    publication = plan_in(root)
    for name in ("README.md", "leaderboard/README.md", "leaderboard/commands.md"):
        (root / name).write_text(f"Before\n{pages.START}{pages.END}\nAfter\n")
    with pytest.MonkeyPatch.context() as patch:
        without_drawing(patch)
        assert remake(publication, root / "results", workers=1) == []
    return root


@pytest.fixture
def publication(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(published, "FOLDER", tmp_path / "leaderboard")
    return published.installed()


@pytest.fixture
def again(publication, monkeypatch):
    """Remake the board, and tell which seeds were asked for, and which searches."""
    without_drawing(monkeypatch)
    asked = []

    def noting(function):
        def noted(**options):
            asked.append((options["strategy"], options.get("seeds", "search")))
            return function(**options)

        return noted

    monkeypatch.setattr(remaking, "run", noting(remaking.run))
    monkeypatch.setattr(remaking, "tune", noting(remaking.tune))

    def call(out="results", **options):
        asked.clear()
        assert remake(published.installed(), Path(out), workers=1, **options) == []
        return list(asked)

    return call


def test_records_keep_their_scores_and_queues_but_no_wall_time_or_path(publication, made):
    originals = {(run.strategy, run.seed): run for run in find_records([Path("results")])}
    records = find_records([publication.folder])
    assert len(records) == 9
    for record in records:
        original = originals[record.strategy, record.seed]
        original.metrics.seconds = None
        details = {"rounds", "partition"}
        assert record.model_dump(exclude=details) == original.model_dump(exclude=details)
    ours, theirs = (fclbench.rounds(f)["log.queue.0"].dropna() for f in ("leaderboard", "results"))
    assert list(ours) == pytest.approx(list(theirs), rel=1e-3)
    assert ours.any()
    assert not any(str(made).encode() in text for text in files(publication.folder).values())


def test_the_pages_show_the_rows_and_are_the_same_when_drawn_again(publication):
    pages.write_pages(publication)
    first = files(publication.folder)
    pages.write_pages(publication)
    assert files(publication.folder) == first
    assert b"Queues of forgetting" in first[publication.folder / pages.REPORT]
    front, table = Path("README.md").read_text(), fclbench.leaderboard(published="only")
    assert re.fullmatch(r"Before\n.*solo\\\* \(reference\).*\nAfter\n", front, re.DOTALL)
    assert all(f"{100 * mean:.1f} ±" in front for mean in table.accuracy)
    assert "missing" not in front


def test_a_changed_record_outdates_the_pages(publication):
    edit_records(publication.rows / "toy/ridge/seed0", lambda r: r["metrics"].update(accuracy=0))
    filled = pages.filled_pages(publication)
    outdated = [path.name for path, text in filled.items() if text != path.read_text("utf-8")]
    assert outdated == ["README.md", "README.md"]


def test_each_printed_command_trains_the_published_models(publication):
    text = (publication.folder / "commands.md").read_text()
    commands = re.findall(r"^fclbench (.*)", text, re.MULTILINE)
    assert len(commands) == len(STRATEGIES)
    for line in commands:
        done = cli.fclbench(f"{line} --workers 1")
        assert "its model_sha256 in 3 of 3 seeds." in " ".join(done.out.split())
        assert "--tuned" not in done.err
    assert all(run.model_sha256[:16] in text for run in find_records([Path("repeat")]))


def test_tuned_takes_the_published_values_and_nothing_else_does(publication):
    line = f"run --scenario digits --strategy fedqcl {SETS} --workers 1 --out mine"
    assert "its model_sha256 in 1 of 1 seeds." in " ".join(
        cli.fclbench(f"{line} --tuned").out.split()
    )
    done = cli.fclbench(f"{line} --no-published")
    assert "pass --tuned for the published values" in done.err
    assert "ridge" not in done.out
    assert {bool(run.tuning) for run in find_records([Path("mine")])} == {True, False}
    refused = cli.fclbench(f"{line} --tuned --set alpha=5")
    assert "the published ones were tuned for another protocol (alpha=1.0)" in refused.err


def test_published_rows_are_skipped_whatever_the_engine_until_redone(publication, again):
    edit_records(Path(), lambda record: record["environment"].update(engine="older"))
    assert again(out="empty") == []
    for folder in Path("results").glob("digits/*/*/*"):  # Another engine names them otherwise.
        folder.rename(f"{folder}-older")
    assert again(redo=True, strategies=["ridge"]) == [("ridge", "search"), ("ridge", [0, 1, 2])]
    engines = fclbench.runs("leaderboard").groupby("strategy").engine_digest.first()
    assert list(engines == "older") == [True, False, True]


@pytest.mark.parametrize(("part", "key"), [("energy", "hardware"), ("environment", "torch")])
def test_another_machines_row_is_run_again_as_it_was_tuned(part, key, publication, again):
    row = publication.rows / "toy/fedqcl"
    before = {run.seed: (run.model_sha256, run.tuning) for run in find_records([row])}
    edit_records(row, lambda record: record[part].update({key: "another"}))
    assert again(out="empty") == again(out="empty", rerun=True, strategies=["ridge"]) == []
    assert again(out="empty", rerun=True) == [("fedqcl", [0, 1, 2])]
    assert {run.seed: (run.model_sha256, run.tuning) for run in find_records([row])} == before
    assert again(out="another", rerun=True) == []


def test_only_whole_rows_are_collected_and_only_what_is_missing_is_run(publication, again):
    before = files(publication.rows / "toy/fedqcl")
    shutil.rmtree(publication.rows)
    shutil.rmtree(next(Path("results").glob("digits/quick/ridge/seed1-*")))
    (search,) = Path("results/tuned/digits/solo").iterdir()
    search.write_text(json.dumps(json.loads(search.read_text()) | {"trials": 16}))
    assert again(collect=True) == []
    assert files(publication.rows) == before
    assert "Planned rows still missing: 2 of 3." in Path("README.md").read_text()
    assert again() == [("ridge", [1]), ("solo", "search")]
    assert rows_of(publication) == STRATEGIES


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record["environment"].update(strategy="edited"),
        lambda record: record.update(scenario_version=1),
        lambda record: record["data"].update(fingerprint="sample"),
        lambda record: record["settings"].update({"ridge.expansion": 7}),
        lambda record: record.update(status="failed"),
    ],
)
def test_a_row_with_one_unfit_run_is_withdrawn_and_not_collected(change, publication, again):
    for folder in publication.rows / "toy/ridge", Path("results/digits/quick/ridge"):
        edit_records(next(folder.glob("seed2*")), change)
    assert stale_rows(publication, entries(publication.plan)) == [publication.rows / "toy/ridge"]
    again(collect=True)
    assert rows_of(publication) == ["fedqcl", "solo"]


@pytest.mark.parametrize(
    ("board", "message"),
    [
        ({"fingerprint": "whole"}, "fingerprint whole.*here is 1,797 images"),
        ({"fingerprint": "whole", "needs_data_dir": True}, "cannot be downloaded"),
    ],
)
def test_other_data_is_refused_before_anything_changes(board, message, publication, again):
    plan_in(Path(), board)
    before = files(Path())
    with pytest.raises(fclbench.InputError, match=message):
        again()
    assert files(Path()) == before


def test_a_failure_spares_the_other_rows(publication, monkeypatch):
    without_drawing(monkeypatch)
    monkeypatch.setattr(Ridge, "end_task", lambda *_: 1 / 0)
    for name in ("ridge", "solo"):
        shutil.rmtree(publication.rows / "toy" / name)
    assert remake(publication, Path("empty"), workers=1) == ["toy ridge"]
    assert rows_of(publication) == ["fedqcl", "solo"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "typo", "collect": True}, "There is no folder typo"),
        ({"out": "leaderboard/work"}, "lies among the published files"),
        ({"boards": ["toi"]}, "Did you mean 'toy'"),
    ],
)
def test_bad_options_are_refused(options, message, again):
    with pytest.raises(fclbench.InputError, match=message):
        again(**options)


def test_a_strategy_whose_every_trial_diverges_is_published_as_such(publication, again):
    plan_in(Path(), {"settings": SETTINGS | {"lr": 1e30}}, strategies=["fedprox"])
    assert again() == [("fedprox", "search"), ("fedprox", [0, 1, 2])]
    assert again(out="empty") == []
    table = (publication.folder / "README.md").read_text()
    assert "3 diverged" in table
    assert "as every tuning trial diverged: fedprox." in table
    assert not (publication.folder / pages.FIGURE).exists()
