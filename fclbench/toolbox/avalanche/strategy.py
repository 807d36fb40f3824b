"""The base of strategies that are made of Avalanche's plugins."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from avalanche.core import BasePlugin
from avalanche.training.plugins.clock import Clock

from fclbench.errors import StrategyError
from fclbench.federation.client import Client
from fclbench.federation.state import local
from fclbench.federation.strategy import Strategy, Update
from fclbench.toolbox.avalanche.limits import ADVICE, overrides, require_runnable
from fclbench.toolbox.avalanche.model import Model
from fclbench.toolbox.avalanche.snapshot import Snapshots
from fclbench.toolbox.avalanche.template import Template

_REPLACED_BY_AVALANCHES_LOOP = ("batches", "step", "loss", "adjust")


class AvalancheStrategy(Strategy):
    """FedAvg, with Avalanche's plugins on every client. A task's rounds are one experience."""

    plugin_state: list[Any] = local()
    frozen_names: list[str] | None = local()
    """The parameters that do not train, since plugins may freeze some for good."""
    begun_task: int | None = local()

    def make_plugins(self, client: Client) -> Sequence[BasePlugin]:
        """New plugins, built the same way each time. They are given their state afterwards."""
        raise StrategyError(f"{type(self).__name__} must define `make_plugins(self, client)`.")

    def fit(self, client: Client) -> Update:
        with self._resumed(client) as template:
            self._begin_once(client, template)
            epochs = [template.train_epoch() for _ in range(client.settings.epochs)]
        if losses := [loss for epoch in epochs for loss in epoch]:
            client.log("loss", torch.stack(losses).mean())
        return Update(client.weights(), len(client.data))

    def consolidate(self, client: Client) -> None:
        with self._resumed(client) as template:
            if self.begun_task != client.task and _follows_steps(template):
                return  # The client was never sampled, so there are no steps to sum up.
            self._begin_once(client, template)
            weights = client.weights()
            template.end_experience()
        if not all(torch.equal(p, weights[name]) for name, p in client.model.named_parameters()):
            raise StrategyError(
                "A plugin changes the weights after an experience, when clients upload no more. "
                + ADVICE
            )
        client.model.images_trained = 0  # MAS measures in training mode, but takes no step.

    def _begin_once(self, client: Client, template: Template) -> None:
        if self.begun_task != client.task:
            self.begun_task = client.task
            template.begin_experience()

    @contextmanager
    def _resumed(self, client: Client) -> Iterator[Template]:
        """The plugins as this client's last hook left them."""
        model = Model(client.model)
        outline = model.outline()
        own = self.make_plugins(client)
        require_runnable(own)
        plugins = [*own, Clock()]
        snapshots = Snapshots(plugins, model, self, client, client.settings)
        snapshots.restore(self.plugin_state)
        if self.frozen_names is not None:
            model.freeze_only(self.frozen_names)

        yield Template(client, model, self.optimizer(client), plugins)

        if model.outline() != outline:
            raise StrategyError(
                "A plugin changes the model's layers, or keeps state or hooks on them. "
                f"Only its weights outlast a round. {ADVICE}"
            )
        self.plugin_state, self.frozen_names = snapshots.take(), model.frozen_names()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for hook in _REPLACED_BY_AVALANCHES_LOOP:
            if getattr(cls, hook) is not getattr(Strategy, hook):
                raise StrategyError(
                    f"`{cls.__name__}.{hook}` would never be called, since Avalanche's loop takes "
                    "its place. Move it into a plugin."
                )


def _follows_steps(template: Template) -> bool:
    *own, _clock = template.plugins
    return any(overrides(plugin, "after_training_iteration") for plugin in own)
