"""A round's steps as replays of one CUDA graph, since small batches are bound by kernel launches.

This follows "Whole-network capture" in torch's notes on CUDA semantics.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from fclbench.errors import StrategyError
from fclbench.federation.client import Client
from fclbench.federation.draws import Draw, upload
from fclbench.federation.images import Batch
from fclbench.federation.optimizers import Optimizer, capturing

Step = Callable[[Client, Batch, Optimizer], Tensor]

_SWITCH = "FCLBENCH_CUDA_GRAPHS"
_WARM_UP_STEPS = 3
_FEWEST_STEPS = 32  # A capture costs a step's Python, and empties the allocator's cache.
# Anyone else's network may branch or draw in Python, which a graph would freeze.
_MODELS = frozenset({"mlp", "cnn4", "resnet18", "efficientnet-b0"})


def suits_graph(client: Client) -> bool:
    """Whether the device and the network allow a capture, and the round is long enough for it."""
    settings = client.settings
    return (
        _has_graphs(client.device)
        and settings.model in _MODELS
        and settings.epochs * (len(client.data) // settings.batch_size) >= _FEWEST_STEPS
    )


def graphed_steps(
    step: Step, client: Client, batches: Iterable[Batch], optimizer: Optimizer
) -> list[Tensor]:
    """Take one step on each batch, as a plain loop would, and return the losses."""
    graph = _StepGraph(step, client, optimizer)
    losses = [
        graph.take(batch)
        if len(batch) == client.settings.batch_size
        else step(client, batch, optimizer)
        for batch in batches
    ]
    optimizer.zero_grad()  # The gradients would keep the graph's memory from being freed.
    return losses


class _StepGraph:
    """Steps on full batches: the first few warm up, and the rest replay a capture."""

    def __init__(self, step: Step, client: Client, optimizer: Optimizer) -> None:
        self._step, self._client, self._optimizer = step, client, optimizer
        self._graph = torch.cuda.CUDAGraph()
        self._taken = 0
        self._numbers: list[Tensor] = []
        """Where the graph reads each of a step's draws."""
        self._draws: list[Draw] = []

    def take(self, batch: Batch) -> Tensor:
        self._taken += 1
        if self._taken <= _WARM_UP_STEPS:
            return self._warm_up(batch)
        if self._taken == _WARM_UP_STEPS + 1:
            self._capture(batch)
        return self._replay(batch)

    def _warm_up(self, batch: Batch) -> Tensor:
        """A real step, which makes whatever is lazy: state, caches, moments and workspaces."""
        self._numbers.clear()
        with _on_side_stream(self._client.device), self._client.fed_by(self._note):
            return self._step(self._client, batch, self._optimizer)

    def _note(self, draw: Draw) -> Tensor:
        self._numbers.append(upload(draw(), self._client.device))
        return self._numbers[-1]

    def _capture(self, batch: Batch) -> None:
        """Runs no kernel and draws nothing, so the batch is still to be trained on."""
        client, counted = self._client, self._client.model.images_trained
        # Inputs are made first. In the graph's own pool, its temporaries could overwrite them.
        self._batch = type(batch)(**{name: each.clone() for name, each in vars(batch).items()})
        self._numbers = [each.clone() for each in self._numbers]
        self._optimizer.zero_grad()
        try:
            with (
                capturing(self._optimizer),
                client.fed_by(self._lend),
                torch.cuda.graph(self._graph, stream=_side_stream(client.device)),
            ):
                self._loss = self._step(client, self._batch, self._optimizer)
        except RuntimeError as error:
            raise _not_capturable(str(error)) from error
        if len(self._draws) < len(self._numbers):
            raise _not_capturable("It draws less often than the step before.")
        self._images = client.model.images_trained - counted
        client.model.images_trained = counted

    def _lend(self, draw: Draw) -> Tensor:
        if len(self._draws) == len(self._numbers):
            raise _not_capturable("It draws more often than the step before.")
        self._draws.append(draw)
        return self._numbers[len(self._draws) - 1]

    def _replay(self, batch: Batch) -> Tensor:
        for name, each in vars(self._batch).items():
            each.copy_(getattr(batch, name))
        for numbers, draw in zip(self._numbers, self._draws, strict=True):
            numbers.copy_(upload(draw(), self._client.device))
        self._graph.replay()
        self._client.model.images_trained += self._images
        return self._loss.clone()


def _has_graphs(device: torch.device) -> bool:
    return device.type == "cuda" and os.environ.get(_SWITCH) != "0"


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all warm-ups and captures, because cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)


@contextmanager
def _on_side_stream(device: torch.device) -> Iterator[None]:
    """The streams take turns, so neither can reuse memory that the other is still reading."""
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        yield
    main.wait_stream(side)


def _not_capturable(reason: str) -> StrategyError:
    return StrategyError(
        "The step cannot be captured in a CUDA graph. "
        f"Remove `capturable` from the strategy, or set {_SWITCH}=0.\n{reason}"
    )
