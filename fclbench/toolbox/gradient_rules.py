"""Per-image gradients of common layers, worked out from their inputs and output gradients."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fclbench.models.window import Pair, Window

Rule = Callable[[Tensor, Tensor, Tensor], None]
"""`rule(total, x, g)` adds every image's squared gradient of one parameter to `total`.

`x` is the layer's input and `g` the gradient of its output; both have one row per image. The total
of a convolution's weight is in channels-last layout.
"""

# How many numbers a step works on: a processor's cache bounds them, or an accelerator's memory.
CPU_BLOCK = 2**19
ACCELERATOR_BLOCK = 2**26


class Layer(NamedTuple):
    """One call of a torch function that treats each row of its input on its own."""

    input: Tensor
    rules: list[tuple[Tensor | None, Rule]]


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Layer | None:
    if input.ndim < 2 or weight.ndim != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        return None

    def weight_rule(total: Tensor, x: Tensor, g: Tensor) -> None:
        _add_products(total, x.reshape(len(x), -1, x.shape[-1]), g.reshape(len(g), -1, g.shape[-1]))

    return Layer(input, [(weight, weight_rule), (bias, _add_sums_last)])


def _conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Layer | None:
    if input.ndim != 4:
        return None
    window = Window.of(weight.shape[2:], stride, padding, dilation)

    def depthwise_rule(total: Tensor, x: Tensor, g: Tensor) -> None:
        for images, gradients in _blocks(x, g, numbers_per_image=x[0].numel()):
            total += window.depthwise_gradients(images, gradients).square_().sum(0)

    def dense_rule(total: Tensor, x: Tensor, g: Tensor) -> None:
        for images, gradients in _blocks(x, g, g[0, 0].numel() * total[0].numel()):
            if len(images) == 1:  # Its patches fill a block, and torch's kernel does without them.
                gradient = window.weight_gradient(images, gradients)
                total.addcmul_(gradient, gradient)
            else:
                filters = total.permute(0, 2, 3, 1).view(len(total), -1)
                _add_products(filters, window.patches(images), gradients.flatten(2).mT)

    def grouped_rule(total: Tensor, x: Tensor, g: Tensor) -> None:
        for group in zip(total.chunk(groups), x.chunk(groups, 1), g.chunk(groups, 1), strict=True):
            dense_rule(*group)

    weight_rule = depthwise_rule if groups == len(weight) == input.shape[1] else grouped_rule
    return Layer(input, [(weight, weight_rule), (bias, _add_sums)])


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Layer | None:
    if training:  # The batch's statistics mix its images.
        return None
    return _normalisation(
        input, weight, bias, lambda x: F.batch_norm(x, running_mean, running_var, eps=eps)
    )


def _group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Layer:
    return _normalisation(input, weight, bias, lambda x: F.group_norm(x, num_groups, eps=eps))


def _layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Layer | None:
    if input.ndim == len(normalized_shape):
        return None
    normalise = partial(F.layer_norm, normalized_shape=normalized_shape, eps=eps)
    return _normalisation(input, weight, bias, normalise, _add_sums_last)


LAYERS: dict[object, Callable[..., Layer | None]] = {
    F.linear: _linear,
    F.conv2d: _conv2d,
    F.batch_norm: _batch_norm,
    F.group_norm: _group_norm,
    F.layer_norm: _layer_norm,
}
"""For each torch function, one with the same arguments. It gives None where no rule holds."""


def _add_sums_last(total: Tensor, x: Tensor, g: Tensor) -> None:
    """The rule for a bias along the last dimensions."""
    total += g.reshape(len(g), -1, *total.shape).sum(1).square_().sum(0)


def _add_sums(total: Tensor, x: Tensor, g: Tensor) -> None:
    """The rule for a bias along the channels."""
    _add_sums_last(total, x, g.movedim(1, -1))


def _normalisation(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    normalise: Callable[[Tensor], Tensor],
    bias_rule: Rule = _add_sums,
) -> Layer:
    def weight_rule(total: Tensor, x: Tensor, g: Tensor) -> None:
        for images, gradients in _blocks(x, g, numbers_per_image=x[0].numel()):
            bias_rule(total, images, normalise(images).mul_(gradients))

    return Layer(input, [(weight, weight_rule), (bias, bias_rule)])


def _add_products(total: Tensor, x: Tensor, g: Tensor) -> None:
    """Add the square of each image's gᵀx, where x and g are images × positions × features."""
    if x.shape[1] == 1:  # With no sum over positions, a product's square is that of the squares.
        total.addmm_(g[:, 0].square().T, x[:, 0].square())
        return
    if total.shape[0] >= total.shape[1]:
        rows = _block_length(x, len(x) * total.shape[1])
        for block, gs in zip(total.split(rows), g.split(rows, 2), strict=True):
            block += torch.bmm(gs.mT, x).square_().sum(0)
    else:  # Cutting the longer side leaves squarer blocks, which multiply faster.
        columns = _block_length(x, len(x) * total.shape[0])
        for block, xs in zip(total.split(columns, 1), x.split(columns, 2), strict=True):
            block += torch.bmm(g.mT, xs).square_().sum(0)


def _blocks(x: Tensor, g: Tensor, numbers_per_image: int) -> Iterator[tuple[Tensor, Tensor]]:
    images = _block_length(x, numbers_per_image)
    return zip(x.split(images), g.split(images), strict=True)


def _block_length(like: Tensor, numbers_per_item: int) -> int:
    return max(1, (CPU_BLOCK if like.is_cpu else ACCELERATOR_BLOCK) // numbers_per_item)
