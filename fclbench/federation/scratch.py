"""Networks that hooks borrow. Nothing that a hook does to one reaches the next hook."""

from copy import deepcopy
from itertools import chain

import torch
from torch import nn

from fclbench.federation.weights import Weights
from fclbench.models.network import Network

_RESET_ON_LOAN = dict.fromkeys(["training", "images_trained", "is_stepping"])


def tensors_of(model: nn.Module) -> Weights:
    """The parameters and buffers themselves, by name."""
    return dict(chain(model.named_parameters(), model.named_buffers()))


class Scratch:
    """One reusable copy of a network: loading weights is far cheaper than building another."""

    def __init__(self, pristine: Network) -> None:
        self._pristine = pristine
        self._rebuild()

    def load(self, weights: Weights, training: bool) -> Network:
        if self._structure() != self._first_structure:
            self._rebuild()
        with torch.no_grad():
            torch._foreach_copy_(list(self._tensors.values()), [weights[k] for k in self._tensors])
        for parameter, is_trainable in self._trainable:
            parameter.grad, parameter.requires_grad = None, is_trainable
        for module in self._modules:
            vars(module)["training"] = training  # `train()` takes ten times as long.
        return self.network

    def _rebuild(self) -> None:
        self.network = deepcopy(self._pristine)
        self._modules = list(self.network.modules())
        self._tensors = tensors_of(self.network)
        self._trainable = [(each, each.requires_grad) for each in self.network.parameters()]
        self._first_structure = self._structure()

    def _structure(self) -> list[object]:
        """What changes when a hook swaps a layer, a tensor or an attribute, or leaves a hook."""
        layers = [
            (
                *map(id, (vars(m) | _RESET_ON_LOAN).values()),
                *map(id, chain(m._modules.values(), m._parameters.values(), m._buffers.values())),
                len(m._forward_pre_hooks) + len(m._forward_hooks),
                len(m._backward_pre_hooks) + len(m._backward_hooks),
            )
            for m in self._modules
        ]
        is_hooked = any(
            each._backward_hooks or each._post_accumulate_grad_hooks for each, _ in self._trainable
        )
        return [layers, is_hooked]
