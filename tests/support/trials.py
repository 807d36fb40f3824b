"""Tiny runs on `digits`, with all that is needed to work any call out again in plain PyTorch."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from unittest.mock import patch

import torch
import torch.nn.functional as F

from fclbench import Client, Server
from fclbench.backends.transports import LocalTransport
from fclbench.data.augment import normalise
from fclbench.engine.host import SCORE, Host
from fclbench.models.registry import build
from support.runs import Played, play

PINNED = {
    "setting": "class",
    "tasks": 3,
    "clients": 3,
    "alpha": 1.0,
    "participation": 1.0,
    "rounds": 2,
    "epochs": 1,
    "batch_size": 8,
    "optimizer": "sgd",
    "lr": 0.05,
    "model": "mlp",
    "image_size": 8,
    "augment": False,
    "memory": 12,
    "max_train": 60,
    "precision": "float64",
}
"""So that no test depends on the scenario's defaults."""
SETTINGS = ("task", "class", "domain")
TASK_CLASSES = ([0, 1, 2, 3], [4, 5, 6], [7, 8, 9])
BATCH_NORM = {"model": "cnn4", "image_size": 16, "max_train": 30}

MLP_BYTES = 8 * ((192 + 1) * 128 + (128 + 1) * 128 + (128 + 1) * 10)
IMAGE_BYTES = 8 * 8 * 3 + 3 * 8
"""A kept image's pixels, class, task and index."""


@dataclass
class Trial(Played):
    host: Host
    drawn: dict
    """The training batches, by purpose, client, task and round."""

    @property
    def settings(self):
        return self.host.job.spec.settings

    def batches(self, call, purpose="batches"):
        return self.drawn[purpose, call.client, call.task, call.round]

    def images(self, rows):
        """The unaugmented inputs and the classes of these rows of the data set."""
        pixels, labels = self.host.collection.pixels[rows], self.host.collection.labels[rows]
        return normalise(torch.from_numpy(pixels), torch.float64), torch.from_numpy(labels)

    def data(self, call):
        return self.images(self.host.division.train(call.task, call.client))

    def network(self, weights):
        network = build(self.settings, 10).double()
        network.load_state_dict(weights)
        return network

    def weights_after(self, task):
        return self.calls(SCORE, task=task)[-1].shared["weights"]

    def state_before(self, call):
        earlier = self.exchanges[: [id(each) for each in self.exchanges].index(id(call))]
        return next((each.local for each in earlier[::-1] if each.client == call.client), {})

    def choices(self, task, now):
        """The classes among which an image of `task` is classified during the task `now`."""
        tasks = {"task": [task], "class": range(now + 1), "domain": range(3)}
        return [label for each in tasks[self.settings.setting] for label in TASK_CLASSES[each]]

    def cross_entropy(self, logits, y, now):
        """Each image's loss. Its task is read off its class, not off what the engine says."""
        losses = []
        for row, label in zip(logits, y.tolist(), strict=True):
            task = next(k for k, classes in enumerate(TASK_CLASSES) if label in classes)
            losses.append(row[self.choices(task, now)].logsumexp(0) - row[label])
        return torch.stack(losses)

    def fisher(self, weights, call, sign=1):
        network = self.network(weights).eval()
        choices = self.choices(call.task, call.task)
        return looped_fisher(network, *self.data(call), choices, sign)

    def assert_minimises(self, call, loss):
        """The call's upload is what torch's SGD makes of `loss(network, batch)` on its batches."""
        network = self.network(call.shared["weights"])
        optimizer = torch.optim.SGD(network.parameters(), self.settings.lr)
        for batch in self.batches(call):
            optimizer.zero_grad()
            loss(network, batch).backward()
            optimizer.step()
        assert_same(call.answer.weights, network.state_dict())

    def assert_penalised(self, call, strength, anchor, importance):
        def loss(network, batch):
            weights = dict(network.named_parameters())
            penalty = sum((importance[k] * (weights[k] - anchor[k]) ** 2).sum() for k in importance)
            current = self.cross_entropy(network(batch.x), batch.y, call.task).mean()
            return current + strength / 2 * penalty

        self.assert_minimises(call, loss)


def run(strategy, own=None, absent=None, **settings):
    """`own` holds the strategy's settings, and `absent` the clients to miss a (task, round)."""
    hosts, drawn, epoch, draw = [], defaultdict(list), Client.epoch, Client.draw

    class Transport(LocalTransport):
        def __init__(self, host):
            super().__init__(host)
            hosts.append(host)

    def noting(client, images, purpose="batches"):
        for batch in epoch(client, images, purpose):
            drawn[purpose, client.id, client.task, client.round].append(batch)
            yield batch

    def noting_one(client, images, purpose="replay"):
        batch = draw(client, images, purpose)
        drawn[purpose, client.id, client.task, client.round].append(batch)
        return batch

    def present(server):
        return [k for k in server.clients if k not in absent.get((server.task, server.round), ())]

    with ExitStack() as stack:
        stack.enter_context(patch.object(Client, "epoch", noting))
        stack.enter_context(patch.object(Client, "draw", noting_one))
        if absent:
            stack.enter_context(patch.object(Server, "sampled", property(present)))
        own = {f"{strategy}.{name}": value for name, value in (own or {}).items()}
        played = play(strategy, Transport, **PINNED | settings | own)
    assert played.record.status == "complete", played.record.error
    return Trial(played.record, played.exchanges, hosts[0], dict(drawn))


def comeback(strategy, own=None, **settings):
    """Client 1 has no data in task 1, and also misses the first round of task 2."""
    trial = run(strategy, own, absent={(2, 0): [1]}, alpha=0.1, seed=0, **settings)
    fits = [(call.task, call.round) for call in trial.calls("fit", client=1)]
    assert fits == [(0, 0), (0, 1), (2, 1)]
    assert not trial.calls("consolidate", client=1, task=1)
    return trial


def looped_fisher(network, x, y, choices, sign=1, batch_size=1):
    """The mean over batches, by default of one image, of the squared gradient of the loss."""
    parameters = dict(network.named_parameters())
    total = {name: torch.zeros_like(each) for name, each in parameters.items()}
    targets = torch.tensor([choices.index(label) for label in y.tolist()])
    batches = list(zip(x.split(batch_size), targets.split(batch_size), strict=True))
    for images, labels in batches:
        loss = F.cross_entropy(sign * network(images)[:, choices], labels)
        for name, gradient in zip(
            total, torch.autograd.grad(loss, [*parameters.values()]), strict=True
        ):
            total[name].addcmul_(gradient, gradient, value=1 / len(batches))
    return total


def assert_same(ours, theirs):
    """Equal but for float64's rounding."""
    torch.testing.assert_close(ours, dict(theirs), rtol=1e-9, atol=1e-11)


def identical(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)
