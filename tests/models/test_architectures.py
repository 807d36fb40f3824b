"""The built-in networks compute the functions that they are named for."""

import subprocess
import sys

import pytest
import torch
import torchvision
from torch import nn

from fclbench.errors import InputError
from fclbench.models.registry import build, fetch_weights
from fclbench.spec.settings import Settings


def images(count: int, side: int) -> torch.Tensor:
    return torch.randn(count, 3, side, side).to(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("mlp", 1),
        ("cnn4", 16),
        ("cnn4", 47),
        ("resnet18", 1),
        ("resnet18", 65),
        ("efficientnet-b0", 1),
    ],
)
def test_every_weight_trains_on_a_single_image(name, side):
    model = build(Settings(model=name, image_size=side, pretrained=False), classes=7)
    logits = model(images(1, side))
    logits.sum().backward()
    assert logits.shape == (1, 7)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    filters = [parameter for parameter in model.parameters() if parameter.ndim == 4]
    assert all(each.is_contiguous(memory_format=torch.channels_last) for each in filters)


def test_cnn4_is_four_pooled_convolutions():
    torch.manual_seed(0)
    layers = []
    for narrow, wide in [(3, 16), (16, 32), (32, 64), (64, 128)]:
        convolution = nn.Conv2d(narrow, wide, 3, 1, 1, bias=False)
        layers += [convolution, nn.MaxPool2d(2), nn.BatchNorm2d(wide), nn.ReLU()]
    plain = nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 100))
    torch.manual_seed(0)
    model, x = build(Settings(model="cnn4"), classes=100), images(4, 32)
    torch.testing.assert_close(model(x), plain(x.contiguous()))


@pytest.mark.parametrize(("side", "kernel", "pooled"), [(64, 3, False), (65, 7, True)])
def test_resnet18_keeps_the_resolution_of_small_images(side, kernel, pooled):
    body = build(Settings(model="resnet18", image_size=side), classes=2).body
    assert body.conv1.kernel_size == (kernel, kernel)
    assert isinstance(body.maxpool, nn.MaxPool2d) == pooled


def test_efficientnet_trains_as_torchvisions_does():
    torch.manual_seed(0)
    ours = build(Settings(model="efficientnet-b0", pretrained=False), classes=5).double()
    torch.manual_seed(0)
    theirs = torchvision.models.efficientnet_b0(num_classes=5).double()
    theirs.classifier[1].load_state_dict(ours.head.state_dict())  # the heads start differently
    x, results = images(3, 40).double(), []
    for model in (ours, theirs):
        torch.manual_seed(1)
        logits = model(x)
        results.append((logits, torch.autograd.grad(logits.square().sum(), model.parameters())))
    torch.testing.assert_close(*results)


# From timm's own networks: the features of the image below, summed in eight equal parts.
TIMM_FEATURES = {
    "efficientnet-b0": [0.8657, -7.8523, -2.5075, -3.7912, -4.9293, -5.3107, -7.3237, -16.455],
    "resnet18": [5.956, 4.6938, 6.0951, 4.6572, 11.6581, 4.1747, 4.8155, 5.2051],
}


@pytest.mark.parametrize("name", TIMM_FEATURES)
def test_pretrained_networks_give_timms_features(name):
    settings = Settings(model=name, pretrained=True, image_size=32)
    try:
        fetch_weights(settings)
    except InputError as error:
        pytest.skip(str(error))
    x = torch.linspace(0, 400, 3 * 96 * 96, dtype=torch.float64).sin().float().view(1, 3, 96, 96)
    features = build(settings, classes=9).eval().features(x)
    assert features.view(8, -1).sum(1).tolist() == pytest.approx(TIMM_FEATURES[name], abs=2e-3)


def test_the_small_networks_do_not_import_torchvision(tmp_path):
    script = """
import sys
from fclbench.models.registry import build
from fclbench.spec.settings import Settings
for name in ("mlp", "cnn4"):
    build(Settings(model=name), classes=2)
print("torchvision" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == "False\n"
