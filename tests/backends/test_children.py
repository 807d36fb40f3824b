import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from fclbench.backends.children import Child, ChildDiedError
from support.repeats import forks


def answer_of(serve):
    child = Child(serve, threads=1)
    try:
        return child.receive()
    finally:
        child.end()


@forks
def test_threads_fork_one_at_a_time(monkeypatch):
    fork, under_way, overlaps = os.fork, [], []

    def slow_fork():
        overlaps.append(len(under_way))
        under_way.append(None)
        time.sleep(0.05)
        try:
            return fork()
        finally:
            under_way.pop()

    monkeypatch.setattr(os, "fork", slow_fork)
    with ThreadPoolExecutor(3) as threads:
        answers = list(threads.map(answer_of, [lambda parent: parent.send("ready")] * 3))
    assert (answers, overlaps) == (["ready"] * 3, [0, 0, 0])


@forks
def test_a_forked_child_can_start_its_own():
    assert answer_of(lambda parent: parent.send(answer_of(lambda above: above.send(7)))) == 7


@pytest.mark.parametrize("threads", [1, 2], ids=["forked", "fresh"])
class TestChild:
    def test_it_ignores_ctrl_c_from_its_first_moment(self, threads, capfd):
        child = Child(lambda parent: parent.send(parent.receive()), threads)
        os.kill(child._process.pid, signal.SIGINT)
        child.send("still here")
        assert child.receive() == "still here"
        child.end()
        assert capfd.readouterr().err == ""

    def test_its_death_is_an_error_with_its_exit_code(self, threads):
        child = Child(lambda parent: os._exit(7), threads)
        with pytest.raises(ChildDiedError, match="exit code 7"):
            child.receive()

    def test_it_ends_when_its_owner_loses_it(self, threads):
        process = Child(lambda parent: signal.pause(), threads)._process
        assert process.exitcode == -signal.SIGKILL


def test_a_child_does_not_take_its_parents_end_for_a_failure_of_its_own(tmp_path):
    def serve(failure, parent):
        try:
            parent.receive()
        finally:
            Path(failure).touch()

    child = Child(partial(serve, tmp_path / "failure"), threads=2)
    child.connection.close()
    child._process.join()
    assert child._process.exitcode == 1
    assert not (tmp_path / "failure").exists()
