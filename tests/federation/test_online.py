from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fclbench import InputError, Strategy
from fclbench.federation.online import arrivals
from fclbench.results.board import boards
from fclbench.spec.catalogue import CORE
from fclbench.spec.settings import Settings
from fclbench.studies.plan import plan
from support.records import make_record
from support.runs import play

ONLINE = {"online": True, "rounds": 4, "batch_size": 8}


class Witness(Strategy):
    def fit(self, client):
        trained = [index for batch in self.batches(client) for index in batch.index.tolist()]
        update = super().fit(client)
        update.extras = {"trained": trained, "read": client.data.index.tolist()}
        return update

    def consolidate(self, client):
        return client.data.index.tolist()


@given(st.integers(0, 500), st.integers(1, 40), st.integers(1, 30))
def test_the_rounds_share_out_whole_batches_evenly(size, batch_size, rounds):
    settings = Settings(online=True, batch_size=batch_size, rounds=rounds)
    parts = [arrivals(settings, size, number) for number in range(rounds)]
    assert [place for part in parts for place in part] == list(range(size))
    assert all(len(part) % batch_size == 0 for part in parts[:-1])
    steps = [len(range(0, len(part), batch_size)) for part in parts]
    assert max(steps) - min(steps) <= 1


def test_each_image_is_trained_on_once_and_a_round_reads_and_weighs_only_its_own():
    online, offline = play(Witness, **ONLINE), play(Witness, rounds=1)
    everything = [i for call in offline.calls("fit") for i in call.answer.extras["trained"]]
    updates = [call.answer for call in online.calls("fit")]
    assert Counter(i for u in updates for i in u.extras["trained"]) == dict.fromkeys(everything, 1)
    assert online.record.metrics.train_images == sum(online.record.data.train_sizes)
    assert all(0 < u.size == len(u.extras["trained"]) for u in updates)
    assert all(sorted(u.extras["trained"]) == u.extras["read"] for u in updates)
    ends = [[call.answer for call in each.calls("consolidate")] for each in (online, offline)]
    assert ends[0] == ends[1]


def test_the_stream_is_shuffled_by_the_seed():
    def first_round(seed):
        played = play(Witness, seed=seed, clients=1, max_train="all", tasks=1, **ONLINE)
        return played.calls("fit", round=0)[0].answer.extras["read"]

    assert first_round(0) == first_round(0) != first_round(1)


@pytest.mark.parametrize("strategy", CORE)
def test_every_core_strategy_runs_with_more_rounds_than_batches(strategy):
    assert play(strategy, **ONLINE | {"rounds": 12}).record.status == "complete"


@pytest.mark.parametrize("strategy", ["fedavg", "fedcurv", "lwf-fl", "er-fl"])
def test_with_one_round_it_is_one_offline_epoch(strategy):
    online, offline = (play(strategy, rounds=1, online=each).weights for each in (True, False))
    torch.testing.assert_close(online, offline)


def test_a_memory_is_drawn_from_the_whole_stream():
    def kept(played):
        return [call.local["memory"].index.tolist() for call in played.calls("consolidate")]

    assert kept(play("er-fl", **ONLINE)) == kept(play("er-fl", **ONLINE | {"online": False}))


@pytest.mark.parametrize(("key", "value"), [("epochs", 2), ("participation", 0.5)])
def test_a_key_that_it_would_ignore_is_refused(key, value):
    with pytest.raises(InputError, match=f"{key} must be 1 with online.*Leave out {key}"):
        plan("digits", "fedavg", "quick", 0, {"online": "true", key: value})


@pytest.mark.parametrize(("online", "epochs"), [("true", 1), ("false", 5)])
def test_a_profiles_epochs_give_way(online, epochs):
    [contest] = plan("split-cifar100", "fedavg", "paper", 0, {"online": online})
    assert contest.settings.epochs == epochs


def test_a_record_without_the_setting_is_an_offline_one():
    old = make_record(seed=0)
    del old.settings["online"]
    found = boards([old, make_record(seed=1), make_record(settings={"online": True}, minute=1)])
    assert [(board.differs, len(board.rows[0].runs)) for board in found] == [
        ({"online": False}, 2),
        ({"online": True}, 1),
    ]
