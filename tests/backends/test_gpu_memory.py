"""A full GPU, simulated by raising torch's own errors."""

import multiprocessing
from collections import Counter

import pytest
import torch

from fclbench import Strategy
from fclbench.backends import pool
from fclbench.backends.local import LocalExecutor
from fclbench.engine import checkpoint
from fclbench.engine.failures import is_out_of_gpu_memory
from fclbench.results.store import read_record
from support.repeats import forks, hashes, job_of, train_alone
from support.simulation import UNMETERED

FULL = "CUDA out of memory. Tried to allocate 2.00 GiB."


def run_out(*_):
    raise torch.OutOfMemoryError(FULL)


def execute(jobs, workers, on_progress=lambda job, rounds: None):
    records = {
        j.folder: r for j, r in LocalExecutor(workers, UNMETERED, None, on_progress).execute(jobs)
    }
    return [records[job.folder] for job in jobs]


def is_client_worker():
    return len(multiprocessing.current_process()._identity) > 1


class Crowded(Strategy):
    """Its second task fits only while a run has no workers for its clients."""

    def adjust(self, client):
        if client.task == 1 and is_client_worker():
            run_out()


@forks
def test_a_run_goes_on_from_its_checkpoint_with_fewer_workers(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)
    seen = Counter()
    (record,) = execute([job_of(Crowded, tmp_path / "a")], 4, lambda job, done: seen.update([done]))
    assert hashes(record) == hashes(train_alone(job_of("fedavg", tmp_path / "b")))
    assert seen[0] == 1, "The first round was done again."
    said = [line for line in capfd.readouterr().err.splitlines() if "out of memory" in line]
    assert [line.rpartition("with ")[2] for line in said] == ["--workers 2.", "--workers 1."]


@forks
def test_a_worker_may_run_out_before_its_first_call(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(pool, "Host", run_out)
    (record,) = execute([job_of("fedavg", tmp_path, image_size=32)], workers=2)  # A large call.
    assert record.status == "complete"
    assert capfd.readouterr().err.count("--workers 1") == 1


@forks
def test_runs_that_fail_together_halve_the_workers_once(tmp_path, capfd):
    together = multiprocessing.Barrier(4)

    class Colliding(Strategy):
        def begin_task(self, server):
            if not (tried := tmp_path / f"{server.seed_for('run')}").exists() and server.task == 0:
                tried.touch()
                together.wait(timeout=60)
                run_out()

    records = execute([job_of(Colliding, tmp_path, seed=seed) for seed in range(4)], workers=4)
    assert {record.status for record in records} == {"complete"}
    assert capfd.readouterr().err.count("--workers 2") == 4


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=forks)])
def test_with_one_worker_the_run_fails_and_names_the_fix(workers, tmp_path):
    class Huge(Strategy):
        def adjust(self, client):
            run_out()

    jobs = [job_of(Huge, tmp_path), job_of("fedavg", tmp_path)]
    failed, other = execute(jobs, workers)
    assert (failed.status, other.status) == ("failed", "complete")
    assert "Lower batch_size" in failed.error
    assert FULL in failed.error
    assert read_record(jobs[0].folder) == failed


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (FULL, True),
        ("CUDA error: out of memory", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("CUDA error: an illegal memory access was encountered", False),
        ("DefaultCPUAllocator: can't allocate memory", False),
    ],
)
def test_the_error_is_known_by_its_words_even_behind_another(message, expected):
    later = ValueError("in cleaning up")
    later.__context__ = RuntimeError(message)
    assert is_out_of_gpu_memory(later) == expected
