"""A node's executors: one for its processor, or one for each of its GPUs."""

import multiprocessing
import os
from collections.abc import Iterator

import torch

from fclbench.backends.backlog import Outcome, Run
from fclbench.backends.local import LocalExecutor, OnProgress
from fclbench.backends.machine import default_workers
from fclbench.backends.ray.failures import NodeUnfitError
from fclbench.backends.ray.lease import Demand, Lease
from fclbench.engine.job import Job
from fclbench.measure.energy import EnergySplit
from fclbench.measure.meter import detect, gpu_meter
from fclbench.results.record import Record


class DeviceExecutor(LocalExecutor):
    """Takes runs from another thread, as they come, until it is closed."""

    def __init__(
        self, device: str, workers: int, processor: EnergySplit, on_progress: OnProgress
    ) -> None:
        """`processor` splits that meter among all the node's runs, whatever their device."""
        super().__init__(workers, detect(device)[0], gpu_meter(device), on_progress)
        self._splits.append(processor)
        self.device, self.expects_more = device, False
        self._bell, self._button = multiprocessing.Pipe(duplex=False)

    @property
    def workers(self) -> int:
        return self._workers

    def submit(self, job: Job) -> None:
        self._waiting.append(Run(job))
        self._button.send(True)

    def close(self) -> None:
        self._button.send(False)

    def serve(self) -> Iterator[tuple[Job, Record]]:
        return self._settled(self._until_closed())

    def _until_closed(self) -> Iterator[tuple[Run, Outcome]]:
        while not self._bell.poll() or self._bell.recv():
            yield from self._step(self._bell)

    def _has_more_to_start(self) -> bool:
        return self.expects_more or super()._has_more_to_start()


def executors(demand: Demand, lease: Lease, on_progress: OnProgress) -> list[DeviceExecutor]:
    if demand.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # With a GPU in sight, no run could be forked.
    elif (seen := torch.cuda.device_count()) < lease.resources.gpus:
        raise NodeUnfitError(
            f"its torch sees {seen} of the {lease.resources.gpus} GPUs that Ray gave it. "
            "Install a CUDA build of torch there, or use --device cpu."
        )
    processor, found = EnergySplit(detect("cpu")[1]), []
    for device in [f"cuda:{number}" for number in range(lease.resources.gpus)] or ["cpu"]:
        fitting = demand.workers or default_workers(device, demand.threads, demand.training_bytes)
        found.append(DeviceExecutor(device, min(lease.workers, fitting), processor, on_progress))
    return found
