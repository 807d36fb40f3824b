import pytest

from support.trials import BATCH_NORM, SETTINGS, assert_same, comeback, run

OWN = {"strength": 5, "decay": 0.75, "fisher": "exact"}


@pytest.mark.parametrize("settings", [*({"setting": each} for each in SETTINGS), BATCH_NORM])
def test_a_client_holds_the_last_tasks_weights_by_its_own_fishers(settings):
    trial = run("ewc-fl", OWN | {"strength": 0.5}, **settings)
    first, second = (
        trial.fisher(trial.weights_after(call.task), call)
        for call in trial.calls("consolidate", client=1)[:2]
    )
    importance = {name: 0.75 * first[name] + second[name] for name in first}
    calls = trial.calls("fit", client=1, round=1)
    trial.assert_penalised(calls[0], 0, {}, {})
    trial.assert_penalised(calls[1], 0.5, trial.weights_after(0), first)
    trial.assert_penalised(calls[2], 0.5, trial.weights_after(1), importance)


def test_a_client_that_missed_every_round_of_a_task_still_consolidates_it():
    trial = run("ewc-fl", OWN, absent={(0, 0): [1], (0, 1): [1]})
    (call,) = trial.calls("consolidate", client=1, task=0)
    assert not trial.calls("fit", client=1, task=0)
    assert_same(call.local["importance"], trial.fisher(trial.weights_after(0), call))
    assert_same(call.local["task_weights"], trial.weights_after(0))


def test_a_client_that_sat_out_a_task_keeps_the_anchor_of_its_own_last_task():
    trial = comeback("ewc-fl", OWN)
    anchor = trial.weights_after(0)
    importance = trial.fisher(anchor, trial.calls("consolidate", client=1)[0])
    trial.assert_penalised(trial.calls("fit", client=1)[-1], 5, anchor, importance)
