from unittest.mock import patch

import pytest
import torch

from support.trials import BATCH_NORM, SETTINGS, assert_same, comeback, run

OWN = {"v": 0.5, "delta": 0.001, "normalise": True}


def memory_losses(trial, call, weights):
    memory, network = trial.state_before(call)["memory"], trial.network(weights).eval()
    x, y = trial.images(memory.index.tolist())
    losses = trial.cross_entropy(network(x), y, call.task) / trial.settings.batch_size
    return {k: losses[memory.task == k].sum().item() for k in memory.task.unique().tolist()}


def assert_updates_queues(trial, call, before):
    now = memory_losses(trial, call, call.answer.weights)
    reference = memory_losses(trial, call, trial.weights_after(call.task - 1))
    after = {k: max(0, before.get(k, 0) + now[k] - reference[k] - 0.001) for k in now}
    assert call.local["queues"] == pytest.approx(after, abs=1e-9)
    return after


def logged(trial, task, client="0"):
    return [
        entry.log[f"queue.{task}"][client] for entry in trial.record.rounds if entry.task > task
    ]


def test_three_queue_updates_by_hand():
    # The reference's summed loss, then each round's. Divided by the batch size: 2; 3.5, 0.5, 4.
    with patch("fclbench.strategies.fedqcl.total_loss", side_effect=[16.0, 28.0, 4.0, 32.0]):
        trial = run("fedqcl", OWN | {"delta": 1, "v": 20}, tasks=2, rounds=3, clients=1)
    assert logged(trial, 0) == [0.5, 0.0, 1.0]


@pytest.mark.parametrize("settings", [*({"setting": each} for each in SETTINGS), BATCH_NORM])
def test_queues_follow_the_memorys_loss_and_carry_over_into_later_tasks(settings):
    trial = run("fedqcl", OWN | {"v": 20}, augment=True, **settings)
    queues, history = {}, []
    for call in trial.calls("fit", client=0)[2:]:
        queues = assert_updates_queues(trial, call, queues)
        history.append(queues[0])
    assert logged(trial, 0) == pytest.approx(history, abs=1e-9)
    assert max(history) > 0


@pytest.mark.parametrize("settings", [*({"setting": each} for each in SETTINGS), BATCH_NORM])
def test_each_queue_weighs_a_batch_of_its_own_task_and_an_empty_one_is_skipped(settings):
    trial = run("fedqcl", OWN | {"v": 4, "delta": 0}, **settings)
    replaying = 0
    for call in trial.calls("fit", task=2):
        queues = {k: q for k, q in trial.state_before(call)["queues"].items() if q}
        replays = iter(trial.drawn.get(("replay", call.client, 2, call.round), []))

        def loss(network, batch, queues=queues, replays=replays):
            parts = [batch, *(next(replays) for _ in queues)]
            assert [set(part.task.tolist()) for part in parts] == [{k} for k in (2, *queues)]
            logits = network(torch.cat([part.x for part in parts])).split([*map(len, parts)])
            weights = [1, *(queue / 4 for queue in queues.values())]
            return sum(
                weight * trial.cross_entropy(z, part.y, now=2).mean()
                for weight, z, part in zip(weights, logits, parts, strict=True)
            )

        trial.assert_minimises(call, loss)
        assert next(replays, None) is None
        replaying += bool(queues)
    assert replaying


def test_a_smaller_delta_gives_longer_queues():
    tight, loose, huge = (
        sum(logged(run("fedqcl", OWN | {"v": 20, "delta": delta}), 0)) for delta in (0.01, 0.1, 1e9)
    )
    assert tight > loose > huge == 0


def test_unnormalised_it_trains_at_v_times_the_learning_rate():
    paper = run("fedqcl", OWN | {"v": 5, "normalise": False}, lr=0.01)
    ours = run("fedqcl", OWN | {"v": 5, "normalise": True}, lr=0.05)
    assert max(logged(ours, 0)) > 0
    assert_same(paper.weights, ours.weights)


def test_a_client_that_was_away_measures_against_the_start_of_the_current_task():
    trial = comeback("fedqcl", OWN | {"v": 20})
    call = trial.calls("fit", client=1)[-1]
    assert not torch.equal(call.shared["weights"]["head.bias"], trial.weights_after(1)["head.bias"])
    (task, queue), *others = assert_updates_queues(trial, call, {}).items()
    assert (task, others) == (0, [])
    assert queue > 0
