"""What arrives from another party is checked before any of it is used."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, get_type_hints

import torch
from pydantic import ConfigDict, TypeAdapter, ValidationError
from torch import Tensor

from fclbench.engine.census import Census
from fclbench.engine.host import SCORE
from fclbench.federation.packing import Packed, Struct
from fclbench.federation.strategy import Strategy, Update
from fclbench.federation.transport import Call
from fclbench.federation.weights import Weights
from fclbench.measure.scores import Counts

_CPU = torch.device("cpu")
_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True, revalidate_instances="always")


class NotFiniteError(ValueError):
    """A tensor or a number is infinite, or no number at all."""


def require_finite(packed: Packed) -> None:
    for part in _parts(packed.view(_CPU)):
        if isinstance(part, Tensor) and not part.isfinite().all():
            raise NotFiniteError("a tensor is not finite")
        if isinstance(part, float) and not math.isfinite(part):
            raise NotFiniteError("a number is not finite")


def require_fitting(weights: Weights, model: Weights) -> None:
    for name, tensor in weights.items():
        if name not in model or not _is_alike(tensor, model[name]):
            raise ValueError(f"{name!r:.80} has not the shape and type that it has in the model")


def require_sound(answer: Packed, call: Call, strategy: type[Strategy], census: Census) -> None:
    """Raises ValueError unless this is an answer that the call's method could have given."""
    require_finite(answer)
    tree = answer.view(_CPU)
    if call.moment.hook == SCORE:
        _require_counts(tree, call, census)
        return
    _require_type(tree, _annotation(strategy, call.moment.hook))
    model = call.shared["weights"].view(_CPU)
    for part in _parts(tree):
        if isinstance(part, Update):
            _require_update(part, model, strategy, call, census)
        elif isinstance(part, dict) and _is_model_shaped(part, model):
            require_fitting({name: part[name] for name in model.keys() & part}, model)


def _require_update(
    update: Update, model: Weights, strategy: type[Strategy], call: Call, census: Census
) -> None:
    _require_type(update, Update)
    require_fitting(update.weights, model)
    if (
        strategy.aggregate is Strategy.aggregate
        and update.size
        and len(update.weights) < len(model)
    ):
        raise ValueError("some of the model's weights are missing")
    # It is the update's weight in the mean, so no site may claim more than it has.
    held = sum(sizes[call.client] for sizes in census.data.client_sizes[: call.moment.task + 1])
    if not 0 <= update.size <= held:
        raise ValueError(f"its size is {update.size}, and the client has had {held} images")


def _require_counts(counts: object, call: Call, census: Census) -> None:
    if counts is None:
        raise NotFiniteError("the model's scores are not numbers")
    _require_type(counts, Counts)
    assert isinstance(counts, Counts)
    sizes = torch.from_numpy(census.test_sizes[: call.moment.task + 1, [call.client]])
    per_class = sizes.new_zeros(census.classes.shape[1])
    correct, by_class, class_sizes = counts.by_task_and_client, counts.by_class, counts.class_sizes
    if not (
        _is_alike(correct, sizes)
        and _is_alike(by_class, per_class)
        and _is_alike(class_sizes, per_class)
        and ((correct >= 0) & (correct <= sizes)).all()
        and ((by_class >= 0) & (by_class <= class_sizes)).all()
        and (by_class.sum(), class_sizes.sum()) == (correct.sum(), sizes.sum())
    ):
        raise ValueError("its counts do not fit the client's test images")


def _is_model_shaped(named: dict[Any, Any], model: Weights) -> bool:
    """As a gradient or a Fisher is: most of what it files under a matrix's name is that shape."""
    matrices = [name for name in model.keys() & named if model[name].ndim > 1]
    tensors = [name for name in matrices if isinstance(named[name], Tensor)]
    return 2 * sum(named[name].shape == model[name].shape for name in tensors) > len(matrices)


def _is_alike(tensor: object, other: Tensor) -> bool:
    return isinstance(tensor, Tensor) and (tensor.shape, tensor.dtype) == (other.shape, other.dtype)


def _annotation(strategy: type[Strategy], hook: str) -> Any:
    """What the method, or the nearest one that it overrides, says that it returns."""
    for kind in strategy.__mro__:
        try:
            return get_type_hints(vars(kind)[hook])["return"]
        except (KeyError, NameError):
            continue
    return Any


def _require_type(tree: object, annotation: Any) -> None:
    try:
        _adapter(annotation).validate_python((tree,))
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise ValueError(f"it is not of the type that its method returns ({cause})") from None


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    # In a tuple, since pydantic takes no settings for a dataclass itself.
    return TypeAdapter(tuple[annotation], config=_STRICT)


def _parts(tree: object) -> Iterator[object]:
    yield tree
    inside = vars(tree) if isinstance(tree, Struct) else tree
    if isinstance(inside, dict | list | tuple | set):
        for part in inside.values() if isinstance(inside, dict) else inside:
            yield from _parts(part)
