"""`run` takes tuned values only where they fit."""

import json
import shutil
from dataclasses import replace

import pytest

import fclbench
from fclbench.spec.scenario import find_scenario
from fclbench.studies.plan import jobs, plan
from support import cli
from support.runs import TINY

CHOSEN = {"lr": 0.25, "lwf-fl.strength": 4.0}


def tune(out, **settings):
    (outcome,) = fclbench.tune(
        "digits", "lwf-fl", trials=1, settings=TINY | settings, out=out, workers=1
    )
    return outcome.tuned


def edit(out, **fields):
    (path,) = (out / "tuned").rglob("*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def planned(out, settings=None, tuned=None, scenario="digits", profile="quick"):
    (contest,) = plan(scenario, "lwf-fl", profile, 0, TINY | (settings or {}))
    (job,) = jobs(contest, None, out, "cpu", tuned)
    return {key: job.spec.all_settings[key] for key in job.spec.tuned}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    out = tmp_path_factory.mktemp("searched")
    tune(out)
    return out


@pytest.fixture
def out(searched, tmp_path):
    shutil.copytree(searched / "tuned", tmp_path / "tuned")
    edit(tmp_path, values=CHOSEN, trials=12)
    return tmp_path


def test_the_record_holds_the_values_and_the_budget(out):
    (record,) = fclbench.run("digits", "lwf-fl", settings=TINY, out=out, workers=1)
    assert CHOSEN.items() <= record.settings.items()
    assert (record.tuning.trials, record.tuning.keys) == (12, list(CHOSEN))
    assert "lr" in record.overrides


def test_a_run_is_tuned_even_if_the_defaults_won_and_had_been_run(tmp_path):
    (before,) = fclbench.run("digits", "lwf-fl", settings=TINY, out=tmp_path, workers=1)
    tune(tmp_path)
    (after,) = fclbench.run("digits", "lwf-fl", settings=TINY, out=tmp_path, workers=1)
    assert after.settings == before.settings
    assert (before.tuning, after.tuning.trials) == (None, 1)


def test_set_beats_tuned_values(out):
    assert planned(out, {"lr": 0.5}) == {"lwf-fl.strength": 4.0}
    assert planned(out, {"lr": 0.5, "LWF-FL.strength": 2}) == {}
    assert planned(out, {"lwf-fl.temperature": 5, "eval_every": 1}) == CHOSEN


@pytest.mark.parametrize(
    ("stored", "settings", "cause"),
    [
        ({}, {"alpha": 5}, "for another protocol (alpha=1.0)"),
        ({"data_fingerprint": "0"}, {}, "on other data"),
        ({"strategy_digest": "0"}, {}, "for other source code"),
        ({"scenario_version": 7}, {}, "on version 7"),
        ({"held": {"lwf-fl.temperature": 9.0}}, {}, "with lwf-fl.temperature=9.0"),
    ],
)
def test_stale_values_are_named_and_not_used(stored, settings, cause, out, capsys):
    edit(out, **stored)
    assert planned(out, settings) == {}
    assert f"its values were tuned {cause}." in capsys.readouterr().err
    with pytest.raises(fclbench.InputError, match="leave out --tuned"):
        planned(out, settings, tuned=True)


def test_a_search_under_set_serves_that_variant_and_leaves_the_others(out):
    variant = {"lwf-fl.temperature": 5}
    own = tune(out, **variant).values
    assert planned(out, variant) == own != CHOSEN
    assert planned(out) == CHOSEN


def test_the_paper_profile_keeps_its_values_unless_asked(out):
    digits = find_scenario("digits")
    paper = {
        "scenario": replace(digits, profiles={"paper": digits.profiles["quick"]}),
        "profile": "paper",
    }
    assert planned(out, **paper) == {}
    assert planned(out, tuned=True, **paper) == CHOSEN


def test_the_flags_reach_the_run(out):
    sets = " ".join(f"--set {key}={value}" for key, value in TINY.items())
    line = f"run --scenario digits --out {out} {sets} --dry-run --strategy"
    assert "is tuned: lr=0.25" in cli.fclbench(f"{line} lwf-fl").err
    assert "tuned" not in cli.fclbench(f"{line} lwf-fl --untuned").err
    assert cli.fclbench(f"{line} fedavg --tuned").code == 2


def test_a_file_of_a_newer_format_is_named_and_left_out(out, capsys):
    edit(out, format=2)
    assert planned(out) == {}
    assert "newer format" in capsys.readouterr().err


def test_an_impossible_value_in_the_file_is_refused(out):
    edit(out, values={"lr": -1})
    with pytest.raises(fclbench.InputError, match=r"\.json: lr = -1.*tune again"):
        planned(out)
