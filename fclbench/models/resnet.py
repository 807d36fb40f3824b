"""ResNet-18 (He et al., 2016)."""

from torch import nn
from torchvision import models

from fclbench.models import weights
from fclbench.models.network import Network
from fclbench.spec.settings import Settings

LARGEST_SMALL_IMAGE = 64


def resnet18(classes: int, settings: Settings, *, blank: bool = False) -> Network:
    """torchvision's network. From scratch on small images, its stem keeps their resolution."""
    body = models.resnet18(num_classes=classes)
    head, body.fc = body.fc, nn.Identity()
    if settings.pretrained and not blank:
        tensors = weights.load(weights.RESNET18)
        body.load_state_dict({key: tensors[key] for key in body.state_dict()})
    if not settings.pretrained and settings.image_size <= LARGEST_SMALL_IMAGE:
        body.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
        body.maxpool = nn.Identity()
    return Network(body, head)
