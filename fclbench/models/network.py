"""What every model is: a body that gives features, and one head over all classes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class Network(nn.Module):
    """A classifier of images, which come normalised, N×3×S×S and in channels-last layout."""

    def __init__(self, body: nn.Module, head: nn.Linear) -> None:
        super().__init__()
        self.body = body
        self.head = head
        self.images_trained = 0

    def features(self, x: Tensor) -> Tensor:
        """One vector per image: the head's input."""
        if self.training and torch.is_grad_enabled():
            self.images_trained += len(x)
        features: Tensor
        if self.training and len(x) == 1:
            # One image has no batch statistics, so it is normalised with the running ones.
            with evaluating(layer for layer in self.modules() if isinstance(layer, _BatchNorm)):
                features = self.body(x)
        else:
            features = self.body(x)
        return features

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(x))
        return logits


@contextmanager
def evaluating(layers: Iterable[nn.Module]) -> Iterator[None]:
    """Put just these layers in evaluation mode, then give each its own mode back."""
    training = [layer for layer in layers if layer.training]
    for layer in training:
        layer.training = False
    try:
        yield
    finally:
        for layer in training:
            layer.training = True
