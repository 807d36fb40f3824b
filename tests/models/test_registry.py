"""From the `model` setting to a network."""

import sys
from importlib.metadata import EntryPoint

import pytest
import torch

from fclbench.errors import InputError
from fclbench.models import small
from fclbench.models.registry import build, builder, fetch_weights, resolve
from fclbench.spec import plugins
from fclbench.spec.settings import Settings

OWN_MODELS = """
from torch import nn
from fclbench.models.network import Network

def pixels(classes, settings):
    return Network(nn.Flatten(), nn.Linear(3 * settings.image_size**2, classes))

def plain_module(classes, settings):
    return nn.Linear(3, classes)

def fixed_head(classes, settings):
    return pixels(1000, settings)

def no_arguments():
    return pixels(2, None)

number = 3
"""


@pytest.fixture
def own_models(tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text(OWN_MODELS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("own_models", None)


@pytest.mark.parametrize(
    ("given", "pretrained", "expected"),
    [
        ("MLP", None, ("mlp", False)),
        (" cnn4 ", False, ("cnn4", False)),
        ("ResNet18", None, ("resnet18", False)),
        ("ResNet18", True, ("resnet18", True)),
        ("EfficientNet-B0", None, ("efficientnet-b0", True)),
        ("EfficientNet-B0", False, ("efficientnet-b0", False)),
    ],
)
def test_resolving_settles_the_spelling_and_the_start(given, pretrained, expected):
    settings = resolve(Settings(model=given, pretrained=pretrained))
    assert (settings.model, settings.pretrained) == expected
    assert resolve(settings) == settings


@pytest.mark.usefixtures("own_models")
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": "resnet-18"}, "Did you mean 'resnet18'"),
        ({"model": "cnn4", "pretrained": True}, "no pretrained weights"),
        ({"model": "cnn4", "image_size": 15}, "16 or more"),
        ({"model": "mlp", "image_size": 129}, "128 or less"),
        ({"model": "own_models:absent"}, "Cannot load own_models:absent"),
        ({"model": "own_models:number"}, "must be a function"),
        ({"model": "own_models:no_arguments"}, "must be a function"),
    ],
)
def test_what_cannot_work_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        resolve(Settings(**values))


def test_two_plugins_with_one_name_are_both_named(monkeypatch):
    points = [EntryPoint("net", f"{owner}:net", plugins.MODELS) for owner in ("first", "second")]
    monkeypatch.setattr(plugins, "registered", lambda group: points)
    with pytest.raises(InputError, match=r"first:net.*second:net"):
        resolve(Settings(model="net"))


@pytest.mark.usefixtures("own_models")
def test_a_function_in_the_current_folder_is_a_model():
    model = build(Settings(model="own_models:pixels", image_size=2), classes=5)
    assert model(torch.zeros(4, 3, 2, 2)).shape == (4, 5)


@pytest.mark.usefixtures("own_models")
@pytest.mark.parametrize(
    ("function", "message"), [("plain_module", "returned a Linear"), ("fixed_head", "1000 outputs")]
)
def test_a_function_that_builds_the_wrong_thing_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        build(Settings(model=f"own_models:{function}"), classes=5)


def test_the_builder_is_the_function_itself():
    assert builder(Settings(model="CNN4")) is small.cnn4


def test_a_random_start_needs_no_file():
    assert fetch_weights(Settings(model="efficientnet-b0", pretrained=False)) is None


def test_the_first_weights_follow_the_global_seed():
    def first_weights(seed: int) -> torch.Tensor:
        torch.manual_seed(seed)
        return build(Settings(), classes=3).head.weight

    assert torch.equal(first_weights(0), first_weights(0))
    assert not torch.equal(first_weights(0), first_weights(1))


@pytest.mark.parametrize("model", ["mlp", "cnn4", "resnet18", "efficientnet-b0"])
def test_a_new_head_is_scaled_by_its_inputs_however_few_the_classes(model):
    head = build(Settings(model=model, pretrained=False), classes=2).head
    assert head.weight.abs().max() <= head.in_features**-0.5
