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
from fclbench.federation.state import Field
from fclbench.federation.strategy import Strategy, Update
from fclbench.federation.transport import Call, Reply
from fclbench.federation.weights import Weights
from fclbench.measure.scores import Counts
from fclbench.spec.hyper import declared

_CPU = torch.device("cpu")
_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True)


class NotFiniteError(ValueError):
    """A tensor or a number is infinite, or no number at all."""


def require_finite(packed: Packed) -> None:
    for part in _parts(packed.view(_CPU)):
        if isinstance(part, Tensor) and not part.isfinite().all():
            raise NotFiniteError("a tensor is not finite")
        if isinstance(part, float) and not math.isfinite(part):
            raise NotFiniteError("a number is not finite")


def require_finite_reply(call: Call, reply: Reply) -> None:
    require_finite(reply.answer)
    if not math.isfinite(reply.log.get("loss", 0)):
        raise NotFiniteError("the loss is not finite")
    if call.moment.hook == SCORE and reply.answer.skeleton is None:
        raise NotFiniteError("the model's scores are not numbers")


def require_the_models(weights: Weights, model: Weights) -> None:
    """The same names, each with the same shape and type."""
    for name in sorted(weights.keys() | model.keys()):
        if name not in model or not _is_alike(weights.get(name), model[name]):
            raise ValueError(f"{name!r:.80} has not the shape and type that it has in the model")


def require_sound(call: Call, reply: Reply, strategy: type[Strategy], census: Census) -> None:
    """Raises ValueError unless this is a reply that the call's method could have given."""
    if not declared(strategy, Field).keys() >= {*reply.touched, *reply.local}:
        raise ValueError("it names state that the strategy does not declare")
    answer = reply.answer.view(_CPU)
    if call.moment.hook == SCORE:
        if answer is not None:
            _require_counts(answer, call, census)
        return
    _require_type(answer, _hints(getattr(strategy, call.moment.hook)).get("return", Any))
    model = call.shared["weights"].view(_CPU)
    for part in _parts(answer):
        if isinstance(part, Update):
            _require_update(part, model, strategy)
        elif isinstance(part, Struct):
            for name, value in vars(part).items():
                _require_type(value, _hints(type(part)).get(name, Any))
        elif isinstance(part, dict):
            _require_shapes_if_like_the_model(part, model)


def _require_update(update: Update, model: Weights, strategy: type[Strategy]) -> None:
    _require_type((update.weights, update.size, update.extras), tuple[Weights, float, dict])  # type: ignore[type-arg]
    if update.size < 0:
        raise ValueError("its size is negative")
    # Another author's `aggregate` may take a part of the weights, or take them compressed.
    is_ours = strategy.aggregate.__module__.startswith("fclbench.")
    if (is_ours and update.weights) or (strategy.aggregate is Strategy.aggregate and update.size):
        require_the_models(update.weights, model)


def _require_shapes_if_like_the_model(named: dict[Any, Any], model: Weights) -> None:
    """As a gradient or a Fisher is: most of what it files under a matrix's name is that shape."""
    fits = {
        name: isinstance(named[name], Tensor) and named[name].shape == model[name].shape
        for name in sorted(model.keys() & named)
    }
    matrices = [fit for name, fit in fits.items() if model[name].ndim > 1]
    if 2 * sum(matrices) > len(matrices) and not all(fits.values()):
        raise ValueError(f"{min(fits, key=fits.__getitem__)!r} has not its shape in the model")


def _require_counts(counts: object, call: Call, census: Census) -> None:
    if not isinstance(counts, Counts):
        raise ValueError("it holds no counts")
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


def _is_alike(tensor: object, other: Tensor) -> bool:
    return isinstance(tensor, Tensor) and (tensor.shape, tensor.dtype) == (other.shape, other.dtype)


def _hints(annotated: Any) -> dict[str, Any]:
    try:
        return get_type_hints(annotated)
    except NameError:  # Such as a name that is imported only for type checkers.
        return {}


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
