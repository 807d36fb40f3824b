import textwrap

import pytest

import fclbench
from fclbench.spec import plugins
from support import cli

# Fewer images than by default, which the faults below do not need.
SMALL = {"max_train": 12, "setting": "class", "tasks": 2, "rounds": 2, "memory": 4}
HEAD = """
import functools
import os

import numpy as np
import torch

from fclbench import Images, Strategy, Weights, local, shared
"""
FAULTS = {
    "an undeclared attribute": (
        """
        class Faulty(Strategy):
            def consolidate(self, client):
                self.anchor = client.weights()
        """,
        ["runs in the class setting"],
        "`self.anchor` is not declared state",
    ),
    "state in a global": (
        """
        import tally

        NORM = torch.nn.BatchNorm2d(3)

        class Faulty(Strategy):
            def loss(self, client, batch):
                NORM(batch.x)
                tally.SEEN[client.id] = tally.SEEN.get(client.id, 0) + 1
                return super().loss(client, batch) / tally.SEEN[client.id]
        """,
        ["declares all its state", "any number of workers", "after a resume"],
        "changed during the run: NORM, tally.SEEN",
    ),
    "unseeded randomness": (
        """
        class Faulty(Strategy):
            def loss(self, client, batch):
                return np.random.default_rng().uniform(1, 2) * super().loss(client, batch)
        """,
        ["repeats exactly"],
        "client.rng(purpose)",
    ),
    "a draw when it is imported": (
        """
        SCALE = 1 + torch.rand(1).item()

        class Faulty(Strategy):
            def loss(self, client, batch):
                return SCALE * super().loss(client, batch)
        """,
        ["repeats exactly"],
        "unseeded",
    ),
    "a result that changes with the workers": (
        """
        class Faulty(Strategy):
            server: int = shared()

            def round(self, server):
                self.server = os.getpid()
                super().round(server)
                self.server = 0

            def loss(self, client, batch):
                return (2 + (os.getpid() == self.server)) * super().loss(client, batch)
        """,
        ["any number of workers"],
        "two workers",
    ),
    "a result that changes after a resume": (
        """
        @functools.cache
        def history():
            return []

        class Faulty(Strategy):
            def aggregate(self, server, updates):
                super().aggregate(server, updates)
                if (server.task, server.round) == (0, 0):
                    history().clear()
                history().append(server.round)
                self.weights["head.bias"][0] += len(history()) / 10
        """,
        ["after a resume"],
        "Nothing else is in a checkpoint",
    ),
    "a memory over the cap": (
        """
        class Faulty(Strategy):
            memory: Images = local()

            def consolidate(self, client):
                self.memory += client.data
        """,
        ["runs in the class setting"],
        "over the cap of memory = ",
    ),
    "a crash on a hard federation": (
        """
        class Faulty(Strategy):
            def aggregate(self, server, updates):
                self.weights = list(updates)[0].weights
        """,
        ["survives hard federations"],
        "self.weights = list(updates)[0].weights",
    ),
    "a penalty that does nothing": (
        """
        class Faulty(Strategy):
            def loss(self, client, batch):
                size = sum(each.square().sum() for each in client.weights().values())
                return super().loss(client, batch) + size

            def predict(self, client, x, task):
                return client.model(x)
        """,
        ["differs from FedAvg"],
        "FedAvg's, bit for bit",
    ),
    "a mistyped hook, and updates that are read twice": (
        """
        class Faulty(Strategy):
            def aggregate(self, server, updates):
                server.log("images", self.aggregated(updates))
                super().aggregate(server, updates)

            def aggregated(self, updates):
                return sum(update.size for update in updates)

            def consolodate(self, client):
                pass
        """,
        ["misspelt hook", "learns"],
        "hook Nothing calls `consolodate`. Is it meant to be `consolidate`? To mend",
    ),
}


@pytest.mark.parametrize("name", plugins.names(plugins.STRATEGIES))
def test_every_built_in_strategy_passes(name):
    verdict = fclbench.check(name)
    assert verdict, str(verdict)
    assert len(verdict.findings) == 11


@pytest.mark.parametrize("fault", FAULTS)
def test_each_kind_of_fault_is_caught(fault, tmp_path):
    source, claims, said = FAULTS[fault]
    if "import tally" in source:
        (tmp_path / "tally.py").write_text("SEEN = {}")
    (tmp_path / "faulty.py").write_text(HEAD + textwrap.dedent(source))
    verdict = fclbench.check(tmp_path / "faulty.py", SMALL)
    assert not verdict
    assert len(verdict.failures) == len(claims), str(verdict)
    assert all(claim in each.claim for claim, each in zip(claims, verdict.failures, strict=True))
    assert said in " ".join(str(verdict).split())


def test_the_command_exits_with_1_and_says_how_to_mend(tmp_path):
    (tmp_path / "faulty.py").write_text(HEAD + textwrap.dedent(FAULTS["a memory over the cap"][0]))
    done = cli.fclbench(f"check {tmp_path}/faulty.py")
    assert done.code == 1
    assert "To mend it:" in done.out
    assert cli.fclbench("check core").code == 2
