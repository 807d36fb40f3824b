"""What `fclbench report` writes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import fclbench as api
from fclbench.results.record import Metrics
from fclbench.results.report import write_sweep_figures, writing
from fclbench.results.sweeps import sweeps
from support.cli import fclbench
from support.records import write_records
from support.reports import HOSTILE, chart_names, full_record, scored_rounds

CURVES = ["stream-accuracy", "current-task-accuracy", "disparity"]
TRADEOFFS = ["accuracy-forgetting", "accuracy-energy", "accuracy-bytes"]
EVERY_CHART = [*CURVES, *TRADEOFFS, "accuracy-matrices", "queues", "client-accuracy", "partition"]

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def page_of(*records, **options):
    write_records(Path("results"), records)
    return api.report(html="report.html", **options)[0].read_text(encoding="utf-8")


def lost(status, strategy="fedavg", **fields):
    empty = {"accuracy_matrix": [], "client_accuracy": [], "rounds": [], "metrics": Metrics()}
    return full_record(strategy, status=status, error="It <b>broke</b>.", **empty, **fields)


def test_the_files_are_the_pages_figures():
    page = page_of(full_record(HOSTILE, queue=2.0), full_record("联邦"), figures="figures")
    assert chart_names(page) == EVERY_CHART
    for kind, start in [("pdf", b"%PDF"), ("png", b"\x89PNG")]:
        files = list(Path("figures/digits-quick").glob(f"*.{kind}"))
        assert {file.stem for file in files} == set(EVERY_CHART)
        assert all(file.read_bytes().startswith(start) for file in files)


def test_each_run_has_its_matrix_and_its_clients_by_name():
    record = full_record(client_accuracy=[0.61, None, 0.7])
    record.data.client_names = ["<i>North", "South", "East"]
    page = page_of(record)
    assert "<tr><th>1<td class=s9>90<tr><th>2<td class=s5>50<td class=s8>80" in page
    assert "<tr><th>&lt;i&gt;North<td class=s6>61<tr><th>South<td>-" in page
    assert "<i>" not in page


def test_runs_that_were_lost_are_told_and_leave_only_the_partition():
    page = page_of(lost("diverged"), lost("failed", "er-fl", energy=None))
    assert chart_names(page) == ["partition"]
    assert "[1 diverged]" in page
    assert "Failed: It &lt;b&gt;broke&lt;/b&gt;." in page


def test_one_task_and_one_client_leave_out_what_is_undefined():
    (last,) = scored_rounds(0.5, tasks=1)[-1:]
    record = full_record(
        settings={"tasks": 1, "clients": 1, "rounds": 1},
        rounds=[last.model_copy(update={"round": 0, "disparity": None})],
        accuracy_matrix=[[0.5]],
        client_accuracy=[0.5],
        forgetting=None,
        disparity=None,
        bytes_up=0,
    )
    record.data.task_names, record.data.client_sizes = ["all"], [[720]]
    absent = set(EVERY_CHART) - set(chart_names(page_of(record)))
    assert absent == {"disparity", "accuracy-forgetting", "queues"}


def test_a_thousand_clients_add_little_to_the_page():
    record = full_record(client_accuracy=[k / 1_000 for k in range(1_000)], rounds=[])
    record.data.client_sizes = [list(range(1_000))] * 2
    page = page_of(record)
    assert {"client-accuracy", "partition"} <= set(chart_names(page))
    assert len(page) < 100_000


def test_boards_beyond_the_first_few_have_tables_and_draw_on_request(monkeypatch, capsys):
    monkeypatch.setattr(writing, "MOST_BOARDS", 1)
    records = [lost("failed", scenario=name) for name in ("first", "second")]
    page = page_of(*records)
    assert (page.count("sortable leaderboard"), len(chart_names(page))) == (2, 1)
    assert "--all-figures" in capsys.readouterr().err
    page = page_of(*records, all_figures=True)
    assert len(chart_names(page)) == 2
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))


def test_mean_ranks_are_shown_for_several_scenarios(monkeypatch):
    monkeypatch.setattr(writing, "MOST_BOARDS", 0)
    records = [
        full_record(name, scenario=scenario, accuracy=accuracy)
        for scenario in ("first", "second")
        for name, accuracy in [("fedavg", 0.2), ("er-fl", 0.8)]
    ]
    standings = page_of(*records).partition('id="mean-ranks"')[2]
    assert re.findall(r"(er-fl|fedavg)</th><td>(.*?)<", standings) == [
        ("er-fl", "1.00"),
        ("fedavg", "2.00"),
    ]


def test_a_sweep_has_a_file_of_each_kind():
    found = sweeps([full_record(settings={"max_train": value}) for value in (100, None)])
    files = write_sweep_figures(found, Path("new"))
    assert files == [Path(f"new/sweep-digits-quick-max_train.{kind}") for kind in ("pdf", "png")]
    assert all(file.stat().st_size for file in files)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Pass --html FILE, --figures DIR or both"),
        ("nowhere --html page.html", "There is no folder nowhere"),
        ("--html results", "results is a folder"),
        ("--html results/run0/record.json/page.html", "Give --html a file in another folder"),
        ("--figures results/run0/record.json", "Give --figures another folder"),
    ],
)
def test_bad_input_is_refused_with_the_fix(arguments, message):
    write_records(Path("results"), [full_record()])
    done = fclbench(f"report {arguments}")
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_a_report_needs_no_torch():
    write_records(Path("results"), [lost("failed")])
    script = (
        "import fclbench, sys; fclbench.report(html='page.html'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
