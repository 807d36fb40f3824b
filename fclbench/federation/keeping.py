"""Whether a strategy keeps raw images, as far as its class tells."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAliasType, get_args, get_origin, get_type_hints

from fclbench.errors import InputError
from fclbench.federation.images import Batch, Images
from fclbench.federation.packing import Struct
from fclbench.federation.state import Field
from fclbench.spec.hyper import aliased, annotation, declared

_SILENT_ON_CONTENT = (Any, object, list, dict, tuple, set)


def declares_images(strategy: type) -> bool | None:
    """Whether a local field's type holds `Images` or a `Batch`. None if a type, as `Any`, may."""
    fields = [each for each in declared(strategy, Field).values() if each.home == "local"]
    parts = [part for field in fields for part in _parts(_type_of(field), within=())]
    if any(isinstance(part, type) and issubclass(part, Images | Batch) for part in parts):
        return True
    return None if any(part in _SILENT_ON_CONTENT for part in parts) else False


def _type_of(field: Field) -> Any:
    try:
        if kind := annotation(field.owner, field.name):
            return kind
    except InputError:
        return Any
    initial = field.initial()
    return Any if initial is None else type(initial)


def _parts(kind: Any, within: tuple[Any, ...]) -> Iterator[Any]:
    """The types that a value of this one is made of."""
    if get_origin(kind) is Literal or kind in within:
        return
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    for argument in arguments:
        yield from _parts(argument, within)
    if isinstance(origin, TypeAliasType):
        filled = origin.__type_params__ if arguments else ()
        if origin not in within:
            yield from _parts(aliased(origin), (*within, origin, *filled))
    elif not arguments:
        yield kind if isinstance(kind, type) or kind is ... else Any
        if isinstance(kind, type) and issubclass(kind, Struct):
            for member in _members(kind):
                yield from _parts(member, (*within, kind))


def _members(struct: type[Struct]) -> list[Any]:
    try:
        hints = get_type_hints(struct)
    except NameError:
        return [Any]
    return [kind for name, kind in hints.items() if name not in vars(Struct)]
