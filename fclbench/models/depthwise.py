"""A depthwise convolution that trains faster on the CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fclbench.models.window import Window


class DepthwiseConv2d(nn.Conv2d):
    """An `nn.Conv2d` with one filter per channel, no bias, and padding that keeps the size.

    oneDNN has no fast kernel for the weight gradient of a depthwise filter wider than 3. But that
    gradient is itself a depthwise convolution, for which it has one.
    """

    def __init__(self, channels: int, size: int, stride: int) -> None:
        super().__init__(channels, channels, size, stride, size // 2, groups=channels, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        # In evaluation mode the Fisher looks for a plain `conv2d`.
        if self.training and input.is_cpu and not torch.is_autocast_enabled("cpu"):
            output: Tensor = _Depthwise.apply(input, self.weight, self.stride, self.padding)
            return output
        return super().forward(input)


class _Depthwise(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(
        x: Tensor, weight: Tensor, stride: tuple[int, int], padding: tuple[int, int]
    ) -> Tensor:
        return F.conv2d(x, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, weight, ctx.stride, ctx.padding = inputs
        ctx.save_for_backward(x, weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        (g,) = gradients
        x, weight = ctx.saved_tensors
        of_x = of_weight = None
        if ctx.needs_input_grad[0]:
            # Not `conv2d_input`, which does not see the input and so loses its layout.
            of_x, _, _ = torch.ops.aten.convolution_backward(
                g, x, weight, None, ctx.stride, ctx.padding, (1, 1), False, (0, 0), len(weight),
                output_mask=(True, False, False),
            )  # fmt: skip
        if ctx.needs_input_grad[1]:
            window = Window.of(weight.shape[2:], ctx.stride, ctx.padding, dilation=1)
            of_weight = window.depthwise_gradients(x, g).sum(0)
        return of_x, of_weight, None, None
