import pytest
import torch

from support.trials import BATCH_NORM, SETTINGS, comeback, identical, run

OWN = {"strength": 0.6}


def assert_replays(trial, call):
    replays = iter(trial.batches(call, "replay"))
    kept = set(trial.state_before(call)["memory"].index.tolist())

    def loss(network, batch):
        rows = next(replays).index.tolist()
        assert set(rows) <= kept
        assert len(set(rows)) == min(len(kept), trial.settings.batch_size)
        x, y = trial.images(rows)
        logits = network(torch.cat([batch.x, x]))
        losses = trial.cross_entropy(logits, torch.cat([batch.y, y]), call.task)
        return losses[: len(batch)].mean() + 0.6 * losses[len(batch) :].mean()

    trial.assert_minimises(call, loss)


@pytest.mark.parametrize("settings", [*({"setting": each} for each in SETTINGS), BATCH_NORM])
def test_each_replayed_image_goes_through_its_own_head(settings):
    trial = run("er-fl", OWN, rounds=1, **settings)
    for call in trial.calls("fit", client=1)[1:]:
        assert_replays(trial, call)


def test_the_memory_is_full_and_shared_equally_among_the_clients_own_tasks():
    trial = run("er-fl", OWN, rounds=1, memory=6)
    for call in trial.calls("consolidate"):
        memory = call.local["memory"]
        assert memory.task.bincount().tolist() == [[6], [3, 3], [2, 2, 2]][call.task]
        for row, task in zip(memory.index.tolist(), memory.task.tolist(), strict=True):
            assert row in trial.host.division.train(task, call.client)


def test_each_step_draws_anew():
    trial = run("er-fl", OWN, rounds=1, clients=1, memory=40)
    draws = trial.batches(trial.calls("fit")[1], "replay")
    assert len({frozenset(batch.index.tolist()) for batch in draws}) == len(draws) == 8


def test_without_a_memory_it_is_fedavg():
    assert identical(run("er-fl", OWN, memory=0).weights, run("fedavg").weights)


def test_a_client_that_sat_out_a_task_replays_the_one_before():
    trial = comeback("er-fl", OWN, setting="task")
    assert_replays(trial, trial.calls("fit", client=1)[-1])
    memory = trial.calls("consolidate", client=1)[-1].local["memory"]
    assert memory.task.bincount().tolist() == [6, 0, 6]
