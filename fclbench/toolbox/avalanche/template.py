"""What a plugin gets as `strategy`: Avalanche's training loop, on one client for one hook."""

from collections.abc import Sequence
from functools import cached_property

import torch
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.core import BasePlugin
from torch import Tensor

from fclbench.federation.client import Client
from fclbench.federation.images import Batch
from fclbench.federation.optimizers import Optimizer
from fclbench.toolbox.avalanche.experience import TASK_LABEL, dataset_of
from fclbench.toolbox.avalanche.limits import StandIn
from fclbench.toolbox.avalanche.model import Model


class _Experience(StandIn):
    _known_as = "strategy.experience"
    _client: Client

    @cached_property
    def dataset(self) -> AvalancheDataset:
        return dataset_of(self._client)

    @property
    def classes_in_this_experience(self) -> list[int]:
        return sorted(self.dataset.targets.uniques)


class _Optimizer(StandIn):
    """Without its settings: a change to them would end with the round."""

    _known_as = "strategy.optimizer"


class Template(StandIn):
    _known_as = "strategy"
    _writable = ("mbatch", "mb_output", "loss", "retain_graph")

    model: Model
    plugins: Sequence[BasePlugin]
    experience: _Experience
    optimizer: Optimizer
    _client: Client

    def __init__(
        self, client: Client, model: Model, optimizer: Optimizer, plugins: Sequence[BasePlugin]
    ) -> None:
        """The last of `plugins` is the clock, which ticks after the others as in Avalanche."""
        clock = plugins[-1]
        super().__init__(
            model=model,
            plugins=plugins,
            clock=clock,
            experience=_Experience(_client=client, current_experience=clock.train_exp_counter),
            optimizer=_Optimizer(zero_grad=optimizer.zero_grad, step=optimizer.step),
            device=client.device,
            train_mb_size=client.settings.batch_size,
            eval_mb_size=client.settings.batch_size,
            train_epochs=client.settings.rounds * client.settings.epochs,
            is_training=True,
            _client=client,
        )
        self.retain_graph = False

    # What plugins read

    @property
    def mb_x(self) -> Tensor:
        return self.mbatch[0]

    @property
    def mb_y(self) -> Tensor:
        return self.mbatch[1]

    @property
    def mb_task_id(self) -> Tensor:
        return self.mbatch[-1]

    @property
    def adapted_dataset(self) -> AvalancheDataset:
        return self.experience.dataset

    def forward(self) -> Tensor:
        return self.model.forward(self.mb_x)

    def criterion(self) -> Tensor:
        return self._criterion(self.mb_output, self.mb_y)

    def _criterion(self, logits: Tensor, y: Tensor) -> Tensor:
        return self._client.cross_entropy(logits, Batch(y=y, task=self._task_of_class[y])).mean()

    @cached_property
    def _task_of_class(self) -> Tensor:
        """Avalanche's criterion is told no task, so a class stands for the latest that has it."""
        client = self._client
        tasks = torch.zeros(client.model.head.out_features, dtype=torch.int64, device=client.device)
        for task in range(client.task + 1):
            tasks[client.classes([task])] = task
        return tasks

    # The loop, in Avalanche's order

    def begin_experience(self) -> None:
        self._call("before_training")
        self._call("before_train_dataset_adaptation", "after_train_dataset_adaptation")
        self._call("before_training_exp")

    def train_epoch(self) -> list[Tensor]:
        """Each step's loss."""
        self._call("before_training_epoch")
        losses = [self._step(batch) for batch in self._client.epoch(self._client.data)]
        self._call("after_training_epoch")
        return losses

    def end_experience(self) -> None:
        self._call("after_training_exp", "after_training")

    def _step(self, batch: Batch) -> Tensor:
        self.mbatch = [batch.x, batch.y, torch.full_like(batch.y, TASK_LABEL)]
        self._call("before_training_iteration")
        self.optimizer.zero_grad()
        self.loss = batch.x.new_zeros(())
        with self._client.autocast():
            self._call("before_forward")
            self.mb_output = self.forward()
            if not self.model.network.training:
                # LFL and RWalk train in evaluation mode, in which a network counts no images.
                self.model.network.images_trained += len(self.mb_x)
            self._call("after_forward")
            self.loss = self.loss + self.criterion()
            self._call("before_backward")
        self.loss.backward(retain_graph=self.retain_graph)
        self._call("after_backward", "before_update")
        self.model.leave_views_behind()
        self.optimizer.step()
        self._call("after_update", "after_training_iteration")
        return self.loss.detach()

    def _call(self, *hooks: str) -> None:
        for hook in hooks:
            for plugin in self.plugins:
                if method := getattr(plugin, hook, None):
                    method(self)
