"""One attempt at a run, under the lock that keeps other commands from doing it too."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from fclbench.backends.children import ChildDiedError
from fclbench.backends.transports import LocalTransport
from fclbench.engine.failures import RUN_FAILURES, describe, is_out_of_gpu_memory
from fclbench.engine.job import Job
from fclbench.engine.loop import Supervisor, train
from fclbench.engine.recording import bare_record
from fclbench.engine.trained import has_trained_model
from fclbench.engine.trial import read_trial, write_trial
from fclbench.results.record import Record
from fclbench.results.store import read_result, write_record

Trainer = Callable[[Job, Supervisor], Record]


def train_here(job: Job, supervisor: Supervisor) -> Record:
    return train(job, LocalTransport, supervisor)


def finished_record(folder: Path, keeps_model: bool) -> Record | None:
    """A run's result, unless it has to be trained again for a model that it did not keep."""
    record = read_result(folder) or read_trial(folder)
    lacks_model = keeps_model and not has_trained_model(folder)
    return None if record and lacks_model and record.status == "complete" else record


def attempt(job: Job, supervisor: Supervisor, wait: bool, trainer: Trainer = train_here) -> Record:
    """Raises `filelock.Timeout` if another command holds the run, unless told to wait for it.

    A dead worker or a full GPU is raised too, and not recorded, as another attempt may succeed.
    """
    with locked(job, wait):
        for draft in job.folder.glob(".*.draft"):
            draft.unlink()
        record = finished_record(job.folder, job.keeps_model)
        try:
            if record is None:
                record = trainer(job, supervisor)
                write_outcome(job, record)
        except RUN_FAILURES as error:
            if isinstance(error, ChildDiedError) or is_out_of_gpu_memory(error):
                raise
            return _write_failure(job, describe(error))
        shutil.rmtree(job.checkpoint, ignore_errors=True)
        return record


def tidy_up(job: Job) -> None:
    """Remove the checkpoint of a run that was killed just after it wrote its record."""
    if job.checkpoint.exists():
        with suppress(OSError), locked(job, wait=False):
            shutil.rmtree(job.checkpoint)


def give_up(job: Job, error: str) -> Record:
    """Record a run as failed, unless another command is doing it or has done it."""
    with suppress(OSError), locked(job, wait=False):
        return finished_record(job.folder, job.keeps_model) or _write_failure(job, error)
    return bare_record(job, "failed", error)


def _write_failure(job: Job, error: str) -> Record:
    record = bare_record(job, "failed", error)
    if read_result(job.folder) is None:  # A result that was only redone for its model stays.
        with suppress(OSError):  # The failure may well be a full disk.
            write_outcome(job, record)
    return record


def write_outcome(job: Job, record: Record) -> None:
    (write_trial if job.spec.is_trial else write_record)(job.folder, record)


@contextmanager
def locked(job: Job, wait: bool) -> Iterator[None]:
    job.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(job.folder / ".lock", blocking=wait):
        yield
