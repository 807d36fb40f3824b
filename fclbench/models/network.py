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
        self.is_stepping = False
        """True in a training step, which counts even if batch norm is held in evaluation mode."""

    def features(self, x: Tensor) -> Tensor:
        """One vector per image: the head's input."""
        if (self.training or self.is_stepping) and torch.is_grad_enabled():
            self.images_trained += len(x)
        # Unlike `len`, the shape lets an exported model take any number of images.
        features: Tensor = self._features_of_one(x) if x.shape[0] == 1 else self.body(x)
        return features

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(x))
        return logits

    def _features_of_one(self, x: Tensor) -> Tensor:
        """One image may give batch norm one value per channel, so use the running statistics."""
        norms = [layer for layer in self.body.modules() if isinstance(layer, _BatchNorm)]
        if not all(norm.track_running_stats for norm in norms):
            x = torch.cat([x, x])  # Two copies have the statistics of one, and torch takes them.
        with evaluating(norms):
            features: Tensor = self.body(x)
        return features[:1]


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
