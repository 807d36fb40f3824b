"""A failure is always recorded as one, with the author's own line."""

import sys
from contextlib import suppress

import pytest
import torch

from fclbench import Images, Strategy
from fclbench.backends.attempt import attempt
from fclbench.results.store import read_record
from support.repeats import job_of, train_alone
from support.runs import Alone

MISTAKES = {
    "ZeroDivisionError": lambda client: 1 / 0,
    "RuntimeError": lambda client: client.model(torch.ones(2, 5)),
    "StopIteration": lambda client: next(client.epoch(Images())),
    "SystemExit": lambda client: sys.exit(0),
    "FileNotFoundError": lambda client: torch.load("/nonexistent/teacher.pt"),
    "ValueError": lambda client: raise_(ValueError("a name that is not text: \udcff")),
}


def raise_(error):
    raise error


def fail(strategy, out, workers):
    job = job_of(strategy, out)
    record = attempt(job, Alone(workers), wait=False)
    assert record.status == "failed"
    assert record.model_sha256 is None
    assert read_record(job.folder) == record
    return record.error


@pytest.fixture(params=[1, 2], ids=["here", "in workers"])
def workers(request):
    return request.param


@pytest.mark.parametrize("kind", MISTAKES)
def test_a_failure_shows_the_authors_line_and_none_of_the_engines(kind, workers, tmp_path):
    class Mistaken(Strategy):
        def adjust(self, client):
            MISTAKES[kind](client)

    error = fail(Mistaken, tmp_path, workers)
    assert error.startswith(kind)
    assert "MISTAKES[kind](client)" in error
    assert all(__file__ in line for line in error.splitlines() if line.startswith("  File"))


@pytest.mark.parametrize("hook", ["fit", "consolidate", "predict"])
def test_a_failure_counts_in_any_hook_though_nobody_reads_the_answer(hook, workers, tmp_path):
    def broken(self, client, *_):
        raise StopIteration("in the hook")

    broken.__name__ = hook
    deaf = type("Deaf", (Strategy,), {hook: broken, "aggregate": lambda *_: None})
    assert fail(deaf, tmp_path, workers).startswith("StopIteration: in the hook")


class Fragile(Strategy):
    def fit(self, client):
        if client.id == 1:
            raise LookupError("in the second client")
        return super().fit(client)


class Forgiving(Fragile):
    def round(self, server):
        with suppress(BaseException):
            super().round(server)


class Retrying(Fragile):
    def round(self, server):
        for clients in (server.sampled, [0]):
            with suppress(Exception):
                self.aggregate(server, server.ask(self.fit, clients))


@pytest.mark.parametrize("strategy", [Forgiving, Retrying])
def test_the_server_cannot_swallow_a_clients_failure(strategy, workers, tmp_path):
    assert fail(strategy, tmp_path, workers).startswith("LookupError: in the second client")


def test_the_server_cannot_swallow_ctrl_c_in_a_client(tmp_path):
    class Interrupted(Forgiving):
        def fit(self, client):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_alone(job_of(Interrupted, tmp_path))
