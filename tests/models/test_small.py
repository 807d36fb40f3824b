import pytest
import torch
import torch.nn.functional as F

from fclbench.models.small import _HalvingMax


@pytest.mark.parametrize("side", [2, 7, 8])
def test_pooling_without_gradients_is_torchs(side):
    x = torch.randn(3, side, side, 4, generator=torch.Generator().manual_seed(0)).movedim(-1, 1)
    assert torch.equal(_HalvingMax()(x), F.max_pool2d(x, 2))
