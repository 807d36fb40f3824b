"""A run whose calls travel as Flower's messages is the run that one process gives."""

from dataclasses import replace

import pytest
import torch

from fclbench import Strategy, Update, shared
from fclbench.backends.flower.wire import Request, parcels_of
from fclbench.engine.failures import RemoteError
from support.built_in import BUILT_IN, briefly
from support.grids import recorddict_from_proto, simulate
from support.repeats import NOISY, job_of, outcome, train_alone


def on_both(strategy, tmp_path, **settings):
    job = replace(job_of(strategy, tmp_path / "flower", **settings), backend="flower")
    return train_alone(job_of(strategy, tmp_path / "local", **settings)), *simulate(job, tmp_path)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_strategy_gives_the_same_run_and_is_charged_what_travels(name, tmp_path):
    settings = {"tasks": 2, "clients": 2, "alpha": 10, "image_size": 16} | briefly(name)
    here, there, grid = on_both(name, tmp_path, **settings)
    assert here.status == "complete"
    assert outcome(there) == outcome(here)
    counted = there.metrics.bytes_up + there.metrics.bytes_down
    envelopes = 2_000 * sum(map(len, [*grid.sent.values(), *grid.received.values()]))
    assert counted < sum(there.carried) < counted + envelopes


def test_sampled_clients_buffers_and_dropout_change_nothing(tmp_path):
    here, there, _ = on_both("fedqcl", tmp_path, **NOISY)
    assert outcome(there) == outcome(here)


class Picky(Strategy):
    """One client reads a large field, from the second task on."""

    table: torch.Tensor = shared(torch.ones(50_000))

    def fit(self, client):
        if client.id == 1 and client.task:
            client.log("sum", self.table.sum())
        return super().fit(client)


def test_shared_state_goes_once_and_only_to_who_reads_it(tmp_path):
    from flwr.proto.recorddict_pb2 import RecordDict

    here, there, grid = on_both(Picky, tmp_path, alpha=100)
    assert outcome(there) == outcome(here)
    sent = {
        site: [recorddict_from_proto(RecordDict.FromString(each)) for each in messages]
        for site, messages in grid.sent.items()
    }
    tables = {
        site: [Request.of(each).moment.task for each in contents if "table" in parcels_of(each)]
        for site, contents in sent.items()
    }
    assert tables == {"0": [], "1": [1], "2": []}


class Compressing(Strategy):
    best: float = shared(float("inf"))

    def fit(self, client):
        update = super().fit(client)
        weights = {name: each.half() for name, each in update.weights.items()}
        masks = {name: each > 0 for name, each in weights.items()}
        extras = {"masks": masks, "log": torch.zeros(2).log(), "best": self.best}
        return Update(weights, update.size**0.5, extras)

    def aggregate(self, server, updates):
        widened = (
            replace(u, weights={k: v.float() for k, v in u.weights.items()}) for u in updates
        )
        super().aggregate(server, widened)


def test_a_plugin_may_send_what_its_own_server_takes(tmp_path):
    here, there, _ = on_both(Compressing, tmp_path)
    assert outcome(there) == outcome(here)


def test_divergence_is_a_result(tmp_path):
    here, there, _ = on_both("fedavg", tmp_path, lr=1e20)
    assert (here.status, there.status) == ("diverged", "diverged")


class Broken(Strategy):
    def loss(self, client, batch):
        return 1 / 0


def test_a_clients_error_reaches_its_author(tmp_path):
    with pytest.raises(RemoteError, match=r"ZeroDivisionError(.|\n)*return 1 / 0"):
        simulate(job_of(Broken, tmp_path), tmp_path)
