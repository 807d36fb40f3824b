"""Workers that start afresh, as they do with several threads, on a GPU and on macOS."""

import subprocess
import sys
import threading

import fclbench
from fclbench.results.store import find_records
from support.repeats import PLAIN, outcome

STRATEGY = """
from __future__ import annotations

import os

import torch

import fclbench
from fclbench.strategies.er_fl import ExperienceReplay


class Tally(fclbench.Struct):
    total: float = 0.0


class Own(ExperienceReplay):
    scale: float = fclbench.hyper(0.5)
    tally: Tally = fclbench.local()
    seen: list[int] = fclbench.central()

    def fit(self, client):
        self.tally.total += self.scale * torch.rand(()).item()
        print("trained in", os.getpid())
        return super().fit(client)

    def end_task(self, server):
        self.seen.append(server.task)
"""

# It has no `__main__` guard, so a worker that ran it again would print its first line again.
SCRIPT = """
print("the script began")
for strategy, clients in [(Own, 2), ("own_file.py", 1)]:
    settings = {settings} | dict(clients=clients)
    for n in (1, 2):
        fclbench.run("digits", strategy, settings=settings, out=str(n), device="cpu", workers=n)
"""


def test_strategies_from_a_script_and_from_a_file_give_the_same_runs(tmp_path, monkeypatch):
    (tmp_path / "own_file.py").write_text(STRATEGY)
    (tmp_path / "script.py").write_text(STRATEGY + SCRIPT.format(settings=PLAIN | {"threads": 2}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # Workers must not lose what they print.
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")  # Spinning threads crawl on a busy machine.
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    here, afresh = (list(map(outcome, find_records([tmp_path / name]))) for name in "12")
    assert here == afresh
    assert [each["strategy"] for each in here] == ["Own", "own_file"]
    assert done.stdout.count("the script began") == 1
    assert len({line for line in done.stdout.splitlines() if "trained in" in line}) == 1 + 2 + 1


def test_a_strategy_that_cannot_be_pickled_fails_its_run(tmp_path):
    lock = threading.Lock()

    class Locking(fclbench.Strategy):
        def adjust(self, client):
            lock.locked()

    settings = PLAIN | {"threads": 2}
    (record,) = fclbench.run("digits", Locking, settings=settings, out=tmp_path, workers=2)
    assert record.status == "failed"
    assert "cannot pickle" in record.error
