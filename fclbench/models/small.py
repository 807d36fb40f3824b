"""The two small networks. They do without torchvision, which is slow to import."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fclbench.models.network import Network
from fclbench.spec.settings import Settings


def mlp(classes: int, settings: Settings) -> Network:
    """Two hidden layers on the raw pixels, or on feature vectors."""
    width = 128
    body = nn.Sequential(
        nn.Flatten(),
        nn.Linear(settings.inputs or 3 * settings.image_size**2, width),
        nn.ReLU(inplace=True),
        nn.Linear(width, width),
        nn.ReLU(inplace=True),
    )
    return Network(body, nn.Linear(width, classes))


class _HalvingMax(nn.Module):
    """`nn.MaxPool2d(2)`, whose kernel finds each maximum's place even when nothing will need it."""

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad or x.shape[2] % 2 or x.shape[3] % 2:
            return F.max_pool2d(x, 2)
        rows = torch.maximum(x[:, :, 0::2], x[:, :, 1::2])
        return torch.maximum(rows[..., 0::2], rows[..., 1::2])


def cnn4(classes: int, settings: Settings) -> Network:
    """Four convolutions, each followed by a halving of the image."""
    widths = (3, 16, 32, 64, 128)
    layers: list[nn.Module] = []
    for narrow, wide in pairwise(widths):
        layers += [
            nn.Conv2d(narrow, wide, 3, padding=1, bias=False),
            _HalvingMax(),
            nn.BatchNorm2d(wide),
            nn.ReLU(inplace=True),
        ]
    side = settings.image_size // 16
    return Network(nn.Sequential(*layers, nn.Flatten()), nn.Linear(widths[-1] * side**2, classes))
