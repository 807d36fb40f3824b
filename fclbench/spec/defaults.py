"""What a user's scenario leaves unsaid. Most of it follows from the model."""

from collections.abc import Mapping
from typing import Any

from fclbench.spec.settings import Settings
from fclbench.spec.source import Source

_MODEL = "efficientnet-b0"
_WITH_WEIGHTS = ("efficientnet-b0", "resnet18")
_IMAGE_SIZES = {"mlp": 32, "cnn4": 64}
_OTHER_IMAGE_SIZE = 128
# By the optimiser, and by whether the weights are pretrained.
_LEARNING_RATES = {
    ("adam", True): 0.0005,
    ("adam", False): 0.001,
    ("sgd", True): 0.01,
    ("sgd", False): 0.03,
}


def with_defaults(written: Settings, source: Source) -> Settings:
    """Fill in the settings that were not written, to suit those that were."""
    given = written.model_dump(exclude_unset=True)
    model, optimizer = _model(given), given.get("optimizer", "adam")
    pretrained = model in _WITH_WEIGHTS if written.pretrained is None else written.pretrained
    defaults = {
        "setting": "class" if source.task is None else "domain",
        "model": _MODEL,
        "image_size": _IMAGE_SIZES.get(model, _OTHER_IMAGE_SIZE),
        "optimizer": optimizer,
        "lr": _LEARNING_RATES[optimizer, pretrained],
        "batch_size": 16,
    }
    return Settings.model_validate(defaults | given | {"pretrained": pretrained})


def smoke_profile(written: Mapping[str, Any]) -> dict[str, Any]:
    """The settings cut down to seconds, with no weights to download."""
    values = {**written, "rounds": 2, "epochs": 1, "max_train": 100, "memory": 12}
    if _model(written) in _WITH_WEIGHTS:
        values |= {"model": "cnn4", "image_size": 32}
        values.pop("pretrained", None)
    return values


def _model(written: Mapping[str, Any]) -> str:
    return str(written.get("model", _MODEL)).strip().lower()
