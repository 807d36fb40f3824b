"""The settings that the data decides."""

from collections.abc import Container

from fclbench.data.collection import Labelling
from fclbench.data.tasks import form_tasks
from fclbench.errors import InputError
from fclbench.spec.settings import Settings
from fclbench.spec.values import checked

_IMAGE_MODELS = ("cnn4", "resnet18", "efficientnet-b0")


def fit(settings: Settings, rows: Labelling, written: Container[str]) -> Settings:
    """Resolve `tasks`, `clients` and `inputs`. `written` holds the keys that were set."""
    if settings.inputs not in (None, rows.inputs):
        raise InputError("inputs is the length of the data's feature vectors. Leave it out.")
    if rows.inputs is not None:
        _require_suited_to_vectors(settings, rows.name, written)
    decided = {"tasks": len(form_tasks(rows, settings)), "inputs": rows.inputs}
    if rows.client_names is not None:
        decided["clients"] = len(rows.client_names)
    return checked(Settings, settings.model_dump() | decided)


def _require_suited_to_vectors(settings: Settings, name: str, written: Container[str]) -> None:
    cause = f"{name} holds feature vectors, not images"
    if settings.model in _IMAGE_MODELS:
        raise InputError(
            f"{cause}, so {settings.model} cannot learn from it. Set model to mlp, or to your own."
        )
    if settings.augment:
        raise InputError(f"{cause}, so there is nothing to crop and flip. Leave out augment.")
    if "image_size" in written:
        raise InputError(f"{cause}, so there is nothing to resize. Leave out image_size.")
