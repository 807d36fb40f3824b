"""The optimisers that the `optimizer` setting names."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor

from fclbench.spec.settings import Settings


class Optimizer(Protocol):
    def zero_grad(self) -> None: ...
    def step(self) -> object: ...


class PlainSGD:
    """`torch.optim.SGD` without its second of imports and its hooks around every step."""

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        self._parameters, self._lr = list(parameters), lr

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        gradients = {each: each.grad for each in self._parameters if each.grad is not None}
        if gradients:
            torch._foreach_add_(list(gradients), list(gradients.values()), alpha=-self._lr)


def make_optimizer(parameters: Iterable[Tensor], settings: Settings) -> Optimizer:
    if settings.optimizer == "adam":
        return torch.optim.Adam(parameters, settings.lr, fused=True)
    return PlainSGD(parameters, settings.lr)


@contextmanager
def capturing(optimizer: Optimizer) -> Iterator[None]:
    """Let a fused optimiser's step be captured in a CUDA graph.

    Its kernel ignores `capturable`, but torch demands it in a capture and warns of it outside.
    """
    groups = getattr(optimizer, "param_groups", [])
    flagged = [
        group for group in groups if group.get("fused") and not group.get("capturable", True)
    ]
    for group in flagged:
        group["capturable"] = True
    try:
        yield
    finally:
        for group in flagged:
            group["capturable"] = False
