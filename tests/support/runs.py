"""Small runs in this process, with every call to a client kept for inspection."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import torch

from fclbench.backends.transports import LocalTransport
from fclbench.engine.host import SCORE
from fclbench.engine.loop import Grant, train
from fclbench.measure.energy import Charge
from fclbench.measure.meter import Hardware
from fclbench.results.record import Record
from fclbench.studies.plan import jobs, plan

CPU = torch.device("cpu")
TINY = {"tasks": 3, "rounds": 2, "max_train": 60, "memory": 12, "eval_every": 0}
"""With these, a run on `digits` takes a twentieth of a second."""


@dataclass
class Alone:
    """A supervisor with no meter."""

    workers: int = 1
    hardware: Hardware = field(default_factory=lambda: Hardware("test", 4.0, 0.5, is_metered=False))

    def check_in(self, rounds_done, is_learning):
        return Grant(self.workers, Charge())


@dataclass
class Exchange:
    """One call to a client, unpacked."""

    hook: str
    client: int
    task: int
    round: int
    shared: dict
    answer: object
    local: dict
    """The client's state after the call."""


@dataclass
class Played:
    record: Record
    exchanges: list[Exchange]

    def calls(self, hook, **where):
        return [
            each
            for each in self.exchanges
            if each.hook == hook and all(getattr(each, k) == v for k, v in where.items())
        ]

    @property
    def weights(self):
        """The final global weights."""
        return self.calls(SCORE)[-1].shared["weights"]


def make_job(strategy, out, scenario="digits", seed=0, data_dir=None, device="cpu", **settings):
    """Write a strategy's own setting as `**{"fedqcl.v": 5}`."""
    (contest,) = plan(scenario, strategy, "quick", seed, TINY | settings)
    (job,) = jobs(contest, data_dir, Path(out), device)
    return job


def play(strategy, transport=LocalTransport, workers=1, **options):
    """Errors in the strategy are raised, not recorded."""
    exchanges = []

    class Spy(transport):
        def __init__(self, host):
            super().__init__(host)
            self.shelf = host.shelf

        def carry(self, calls, workers):
            for call, reply in zip(calls, super().carry(calls, workers), strict=True):
                shared = {name: each.view(CPU) for name, each in call.shared.items()}
                local = {n: self.shelf.get(v.digest).view(CPU) for n, v in reply.local.items()}
                at, answer = call.moment, reply.answer.copy(CPU)
                exchanges.append(
                    Exchange(at.hook, call.client, at.task, at.round, shared, answer, local)
                )
                yield reply

    with tempfile.TemporaryDirectory() as out:
        record = train(make_job(strategy, out, **options), Spy, Alone(workers))
    return Played(record, exchanges)


def command(*arguments, **options):
    """Run `fclbench` as a user would."""
    line = [sys.executable, "-m", "fclbench", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=300, **options)
