"""The clients' side of a run: it answers calls, and remembers nothing between them."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from fclbench.data.collection import Collection
from fclbench.data.division import divide
from fclbench.engine.job import Job
from fclbench.engine.runtime import seed_globals
from fclbench.engine.shelf import Shelf
from fclbench.errors import StrategyError
from fclbench.federation.client import Client
from fclbench.federation.images import Images
from fclbench.federation.optimizers import make_optimizer
from fclbench.federation.packing import Packed
from fclbench.federation.party import Workbench
from fclbench.federation.scratch import tensors_of
from fclbench.federation.state import Field, State
from fclbench.federation.transport import Call, Reply, Version
from fclbench.measure.scores import count_correct
from fclbench.models.registry import build
from fclbench.spec.seeds import stream_seed

SCORE = "<score>"
"""The one call that is the engine's own, and the only one that sees test images."""


class Host:
    def __init__(self, job: Job) -> None:
        self.job, spec = job, job.spec
        self.collection = Collection.open(job.data)
        self.division = divide(self.collection, spec.settings, spec.seed)
        self.shelf = Shelf(job.checkpoint / "state")

        device = torch.device(job.device)
        dtype = torch.float64 if spec.settings.precision == "float64" else torch.float32
        seed_globals(stream_seed(spec.seed, "first weights"), torch.device("cpu"))
        network = build(spec.settings, len(self.collection.class_names)).to(device, dtype)
        task_classes = torch.from_numpy(self.division.classes)
        self.bench = Workbench(spec.settings, spec.seed, device, task_classes, network)
        # The first optimiser imports much of torch, which is no part of any strategy's cost.
        make_optimizer(network.parameters(), spec.settings)

        side = spec.settings.image_size
        weight_shapes = {tensor.shape[1:] for tensor in tensors_of(network).values()}
        self._image_shapes = {
            torch.Size([side, side, 3]),
            torch.Size([3, side, side]),
        } - weight_shapes

    def answer(self, call: Call) -> Reply:
        scoring, task = call.moment.hook == SCORE, call.moment.task
        state = State("client", partial(self._fetch, call), self.bench.device)
        strategy = self.job.strategy(self.job.spec.strategy_settings, state)
        client = Client(
            call.client,
            self.bench,
            call.moment,
            lambda: strategy.weights,
            lambda: self._images(self.division.train(task, call.client), task),
            training=not scoring,
        )
        args, kwargs = call.arguments.copy(self.bench.device)
        seed_globals(client.seed_for("global"), self.bench.device)

        started = time.process_time()
        if scoring:
            answer = count_correct(strategy, client, self._test_images(call))
        else:
            answer = getattr(strategy, call.moment.hook)(client, *args, **kwargs)
        cpu_seconds = time.process_time() - started

        changed = state.packed() if scoring else state.packed("local")
        return Reply(
            answer=Packed.of(answer),
            local=self._keep(call, changed),
            touched=[field.name for field in state.touched()],
            log=client.logged,
            cpu_seconds=cpu_seconds,
            train_images=client.images_trained,
        )

    def _fetch(self, call: Call, field: Field) -> Packed | None:
        if field.home == "shared":
            return call.shared[field.name]
        version = call.local.get(field.name)
        return self.shelf.get(version.digest) if version else None

    def _keep(self, call: Call, changed: dict[str, Packed]) -> dict[str, Version]:
        local = dict(call.local)
        for name, packed in changed.items():
            self.shelf.put(packed)
            local[name] = Version(packed.digest, packed.nbytes, self._count_images(packed))
        kept, cap = sum(version.images for version in local.values()), self.bench.settings.memory
        if kept > cap:
            raise StrategyError(
                f"A client keeps {kept} images, over the cap of memory = {cap}. "
                "Keep at most client.settings.memory, as toolbox.Memory does."
            )
        return local

    def _count_images(self, packed: Packed) -> int:
        images = (each for each in packed.tensors if each.shape[-3:] in self._image_shapes)
        return sum(each.shape[:-3].numel() for each in images)

    def _test_images(self, call: Call) -> Iterator[Images]:
        for task in range(call.moment.task + 1):
            yield self._images(self.division.test(task, call.client), task)

    def _images(self, rows: NDArray[np.int64], task: int) -> Images:
        columns = {
            "pixels": self.collection.pixels[rows],
            "y": self.collection.labels[rows],
            "task": np.full_like(rows, task),
            "index": rows,
        }
        return Images(**{k: torch.from_numpy(v).to(self.bench.device) for k, v in columns.items()})
