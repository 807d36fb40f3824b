"""`fedcurv-dr`, and `fedcurv`, which is a special case of it."""

import pytest

from support.trials import BATCH_NORM, MLP_BYTES, SETTINGS, assert_same, comeback, identical, run

DR = {
    "strength": 0.5,
    "decay": 0.75,
    "interval": 1,
    "reverse_logits": True,
    "anchor": "task",
    "count": "task",
    "fisher": "exact",
}
PLAIN = DR | {"decay": 0, "reverse_logits": False, "anchor": "round"}


def uploads(trial, client=0):
    return [(c.task, c.round) for c in trial.calls("fit", client=client) if c.answer.extras]


def summed_fishers(trial, **when):
    fishers = [call.answer.extras for call in trial.calls("fit", **when)]
    return {name: sum(each[name] for each in fishers) for name in fishers[0]}


def test_interval_5_uploads_4_fishers_a_client_in_20_rounds():
    trial = run("fedcurv-dr", DR | {"interval": 5}, tasks=1, rounds=20, clients=2, max_train=16)
    for client in (0, 1):
        assert uploads(trial, client) == [(0, 4), (0, 9), (0, 14), (0, 19)]
    metrics = trial.record.metrics
    assert metrics.bytes_up == 2 * (20 + 4) * MLP_BYTES
    # The weights for 20 rounds, and F̄ once after each of its changes but the last.
    assert metrics.bytes_down == 2 * (20 + 3) * MLP_BYTES


@pytest.mark.parametrize(
    ("count", "expected"),
    [("task", [(0, 1), (1, 1), (2, 1)]), ("run", [(0, 1), (1, 0), (1, 2), (2, 1)])],
)
def test_rounds_are_counted_within_the_task_or_across_the_run(count, expected):
    trial = run("fedcurv-dr", DR | {"interval": 2, "count": count}, rounds=3, clients=1)
    assert uploads(trial) == expected


@pytest.mark.parametrize(
    ("reverse_logits", "settings"),
    [*((True, {"setting": each}) for each in SETTINGS), (False, {}), (True, BATCH_NORM)],
)
def test_an_upload_is_the_fisher_at_the_trained_weights(reverse_logits, settings):
    own = DR | {"reverse_logits": reverse_logits, "strength": 0}
    trial = run("fedcurv-dr", own, rounds=1, augment=True, **settings)
    (call,) = trial.calls("fit", task=1, client=1)
    sign = -1 if reverse_logits else 1
    assert_same(call.answer.extras, trial.fisher(call.answer.weights, call, sign))


def test_after_three_updates_the_importance_is_the_decayed_plain_sum():
    trial = run("fedcurv-dr", DR | {"interval": 2})
    first, second, third = (summed_fishers(trial, task=task, round=1) for task in range(3))
    by_hand = {name: 0.5625 * first[name] + 0.75 * second[name] + third[name] for name in first}
    assert_same(trial.exchanges[-1].shared["importance"], by_hand)
    for call in trial.calls("fit", task=1):  # Rounds without uploads do not decay it.
        assert_same(call.shared["importance"], first)


@pytest.mark.parametrize("settings", [{}, BATCH_NORM | {"lr": 0.005}], ids=["mlp", "cnn4"])
def test_the_task_anchor_is_the_last_tasks_end_and_the_first_task_has_no_penalty(settings):
    trial = run("fedcurv-dr", DR | {"strength": 0.1}, **settings)
    first, *later = trial.calls("fit", client=0, round=1)
    assert first.shared["importance"]
    trial.assert_penalised(first, 0, {}, {})
    for call in later:
        anchor = trial.weights_after(call.task - 1)
        trial.assert_penalised(call, 0.1, anchor, call.shared["importance"])


def test_the_round_anchor_is_the_model_just_received():
    trial = run("fedcurv-dr", DR | {"anchor": "round"})
    for call in trial.calls("fit", client=0, round=1):
        trial.assert_penalised(call, 0.5, call.shared["weights"], call.shared["importance"])


def test_fedcurv_holds_to_the_last_rounds_fishers_alone():
    trial = run("fedcurv", PLAIN)
    for call in trial.calls("fit", client=0, round=1):
        last = summed_fishers(trial, task=call.task, round=0)
        trial.assert_penalised(call, 0.5, call.shared["weights"], last)
    assert identical(trial.weights, run("fedcurv-dr", PLAIN).weights)


def test_the_batch_form_reaches_the_fisher():
    exact, batch = (
        run("fedcurv", PLAIN | {"fisher": form}, rounds=1).calls("fit")[0].answer
        for form in ("exact", "batch")
    )
    assert identical(exact.weights, batch.weights)
    # The square of a mean is below the mean of the squares.
    assert batch.extras["head.bias"].sum() < exact.extras["head.bias"].sum() / 2


def test_a_client_that_was_away_gets_the_current_anchor_and_importance():
    trial = comeback("fedcurv-dr", DR | {"interval": 2})
    (call,) = trial.calls("fit", client=1, task=2)
    first, second = (summed_fishers(trial, task=task, round=1) for task in (0, 1))
    importance = {name: 0.75 * first[name] + second[name] for name in first}
    trial.assert_penalised(call, 0.5, trial.weights_after(1), importance)
