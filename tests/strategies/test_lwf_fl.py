import pytest
import torch

from support.trials import BATCH_NORM, comeback, run

OWN = {"strength": 0.7, "temperature": 3}
HEADS = {
    "task": [[], [[0, 1, 2, 3]], [[0, 1, 2, 3], [4, 5, 6]]],
    "class": [[], [[0, 1, 2, 3]], [[0, 1, 2, 3, 4, 5, 6]]],
    "domain": [[], [list(range(10))], [list(range(10))]],
}
"""What is distilled during each task."""


def assert_distils(trial, call):
    teacher = trial.network(trial.weights_after(max(call.task - 1, 0))).eval()

    def loss(network, batch):
        new = network(batch.x)
        with torch.no_grad():
            old = teacher(batch.x)
        total = trial.cross_entropy(new, batch.y, call.task).mean()
        for head in HEADS[trial.settings.setting][call.task]:
            p, q = (old[:, head] / 3).softmax(1), (new[:, head] / 3).softmax(1)
            total = total + 0.7 * 9 * (p * (p / q).log()).sum(1).mean()
        return total

    trial.assert_minimises(call, loss)


@pytest.mark.parametrize("settings", [*({"setting": each} for each in HEADS), BATCH_NORM])
def test_the_last_tasks_model_is_distilled_over_the_settings_heads(settings):
    trial = run("lwf-fl", OWN, **settings)
    for call in trial.calls("fit", client=1, round=1):
        assert_distils(trial, call)


def test_a_client_that_was_away_learns_from_the_current_teacher():
    trial = comeback("lwf-fl", OWN, setting="task")
    assert_distils(trial, trial.calls("fit", client=1)[-1])
