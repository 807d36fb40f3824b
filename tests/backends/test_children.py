import os
import time
from concurrent.futures import ThreadPoolExecutor

from fclbench.backends.children import Child
from support.repeats import forks

pytestmark = forks


def answer_of(serve):
    child = Child(serve, threads=1)
    try:
        return child.receive()
    finally:
        child.end()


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


def test_a_forked_child_can_start_its_own():
    assert answer_of(lambda parent: parent.send(answer_of(lambda above: above.send(7)))) == 7
