"""The faster depthwise convolution, against torch's own."""

import pytest
import torch
from torch import nn

from fclbench.models.depthwise import DepthwiseConv2d


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (7, 8)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_outputs_and_gradients_match(stride, shape, dtype):
    torch.manual_seed(0)
    layer = DepthwiseConv2d(6, size=5, stride=stride).to(dtype, memory_format=torch.channels_last)
    x = torch.randn(3, 6, *shape, dtype=dtype).to(memory_format=torch.channels_last)
    inputs = (x.requires_grad_(), layer.weight)
    found, expected = layer(x), nn.Conv2d.forward(layer, x)
    g = torch.randn_like(expected)
    assert torch.equal(found, expected)
    torch.testing.assert_close(
        torch.autograd.grad(found, inputs, g), torch.autograd.grad(expected, inputs, g)
    )


def test_it_has_second_derivatives():
    x = torch.randn(2, 2, 3, 3, dtype=torch.float64, requires_grad=True)
    layer = DepthwiseConv2d(2, size=5, stride=2).double()
    assert torch.autograd.gradgradcheck(lambda x, _: layer(x), (x, layer.weight))


def test_it_trains_under_autocast():
    layer = DepthwiseConv2d(4, size=5, stride=1)
    with torch.autocast("cpu", torch.bfloat16):
        output = layer(torch.randn(2, 4, 6, 6))
    output.sum().backward()
    assert (output.dtype, layer.weight.grad.dtype) == (torch.bfloat16, torch.float32)
