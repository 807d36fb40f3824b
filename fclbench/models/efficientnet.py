"""EfficientNet-B0 (Tan and Le, 2019)."""

from collections.abc import Iterator

from torch import Tensor, nn
from torchvision import models

from fclbench.models import weights
from fclbench.models.depthwise import DepthwiseConv2d
from fclbench.models.network import Network
from fclbench.spec.settings import Settings

_EXCITATION = ("se.conv_reduce", "se.conv_expand")
_PLAIN_BLOCK = ("conv_dw", "bn1", *_EXCITATION, "conv_pw", "bn2")
_EXPANDING_BLOCK = ("conv_pw", "bn1", "conv_dw", "bn2", *_EXCITATION, "conv_pwl", "bn3")


def efficientnet_b0(classes: int, settings: Settings, *, blank: bool = False) -> Network:
    """torchvision's network, with its dropout and stochastic depth."""
    whole = models.efficientnet_b0(num_classes=classes)
    if settings.pretrained and not blank:
        _load_imagenet(whole.features)
    _speed_up(whole)
    dropout, head = whole.classifier
    # torchvision scales the head by its number of classes, which for a few drowns the features.
    head.reset_parameters()
    return Network(nn.Sequential(*whole.features, whole.avgpool, nn.Flatten(), dropout), head)


class _GlobalAverage(nn.Module):
    """A sum's gradient is a view, where a mean's is written out, and in the wrong layout."""

    def forward(self, x: Tensor) -> Tensor:
        return x.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3])


def _speed_up(network: nn.Module) -> None:
    """Swap layers for ones with the same function and weights, which train faster."""
    for name, layer in list(network.named_modules()):
        match layer:
            case nn.Conv2d(kernel_size=(5, 5)):
                depthwise = DepthwiseConv2d(layer.groups, size=5, stride=layer.stride[0])
                depthwise.weight = layer.weight
                network.set_submodule(name, depthwise)
            case nn.AdaptiveAvgPool2d():
                network.set_submodule(name, _GlobalAverage())
            case nn.SiLU():
                layer.inplace = False  # In place, it has to copy its input for the backward pass.


def _load_imagenet(features: nn.Sequential) -> None:
    tensors = weights.load(weights.EFFICIENTNET_B0)
    layers = [each for each in features.modules() if isinstance(each, nn.Conv2d | nn.BatchNorm2d)]
    for layer, name in zip(layers, _timm_names(features), strict=True):
        layer.load_state_dict({key: tensors[f"{name}.{key}"] for key in layer.state_dict()})


def _timm_names(features: nn.Sequential) -> Iterator[str]:
    """What timm calls each layer that has weights, in the order in which torchvision holds them."""
    _, *stages, _ = features
    yield from ("conv_stem", "bn1")
    for stage, blocks in enumerate(stages):
        for block, _ in blocks.named_children():
            for layer in _EXPANDING_BLOCK if stage else _PLAIN_BLOCK:
                yield f"blocks.{stage}.{block}.{layer}"
    yield from ("conv_head", "bn2")
