"""The clients' side of a run: it answers calls, and remembers nothing between them."""

import time
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from fclbench.data.collection import Collection
from fclbench.data.division import divide
from fclbench.data.table import Mask
from fclbench.engine.job import Job
from fclbench.engine.memory_cap import MemoryCap
from fclbench.engine.runtime import seed_globals
from fclbench.engine.venue import Venue
from fclbench.errors import StrategyError
from fclbench.federation.client import Client
from fclbench.federation.images import Images
from fclbench.federation.online import at_hand
from fclbench.federation.packing import Packed
from fclbench.federation.state import Field, State
from fclbench.federation.strategy import Strategy
from fclbench.federation.transport import Call, Reply, Version
from fclbench.measure.scores import Counts, count_correct

SCORE = "<score>"
"""The one call that is the engine's own, and the only one that sees test images."""


class Host(Venue):
    def __init__(
        self, job: Job, own: Collection | None = None, task_classes: Mask | None = None
    ) -> None:
        """A site brings its `own` images, and is told which classes occur among all sites."""
        settings = job.spec.settings
        self.collection = Collection.open(job.data) if own is None else own
        self.division = divide(self.collection, settings, job.spec.seed)
        occurring = self.division.classes if task_classes is None else task_classes
        super().__init__(job, occurring, is_site=own is not None)
        image_shape = self.collection.pixels.shape[1:]
        self._cap = MemoryCap(image_shape, self.bench.pristine, settings.memory)

    def answer(self, call: Call) -> Reply:
        scoring = call.moment.hook == SCORE
        state = State("client", partial(self._fetch, call), self.bench.device)
        strategy = self.job.strategy(self.job.spec.strategy_settings, state)
        client = Client(
            call.client,
            self.bench,
            call.moment,
            strategy._global_weights,
            partial(self._own_images, call),
            training=not scoring,
            task_size=int(self.division.train_sizes[call.moment.task, call.client]),
        )
        args, kwargs = call.arguments.copy(self.bench.device)
        seed_globals(client.seed_for("global"), self.bench.device)

        started = time.process_time()
        if scoring:
            answer = self._score(strategy, client, *args)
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
            local[name] = Version(packed.digest, packed.nbytes, self._cap.count(packed))
        if not self.job.strategy.is_reference:
            self._cap.enforce(local.values())
        return local

    def _own_images(self, call: Call) -> Images:
        if call.moment.hook == SCORE:
            raise StrategyError("`predict` cannot read client.data. Keep what it needs in local().")
        rows = self.division.train(call.moment.task, call.client)
        rows = at_hand(rows, self.bench.settings, self.bench.seed, call.client, call.moment)
        return self._images(rows, np.full_like(rows, call.moment.task))

    def _score(self, strategy: Strategy, client: Client, group: list[int]) -> Counts | None:
        hands = [self.division.test(task, k) for task in range(client.task + 1) for k in group]
        tasks, owners = np.divmod(np.arange(len(hands)).repeat(list(map(len, hands))), len(group))
        tests, classes = (
            self._images(np.concatenate(hands), tasks),
            len(self.collection.class_names),
        )
        return count_correct(strategy, client, tests, torch.from_numpy(owners), classes)

    def _images(self, rows: NDArray[np.int64], tasks: NDArray[np.int64]) -> Images:
        columns = {
            "pixels": self.collection.pixels[rows],
            "y": self.collection.labels[rows],
            "task": tasks,
            "index": rows,
        }
        return Images(**{k: torch.from_numpy(v).to(self.bench.device) for k, v in columns.items()})
