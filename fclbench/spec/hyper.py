"""A strategy's own settings: declared on its class, checked before any work."""

from annotationlib import Format, ForwardRef, call_evaluate_function, get_annotations
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAliasType, cast, get_origin

from pydantic import ConfigDict, Field, create_model

from fclbench.errors import InputError
from fclbench.spec.values import AnyCase, NotBool, Plain, Spec, checked

_LARGEST = 1e30  # Beyond it, float32 overflows.


@dataclass(frozen=True)
class Hyper:
    default: Plain
    about: str
    search: tuple[Plain, ...] | None
    minimum: float | None
    maximum: float | None


def hyper[Value: Plain](
    default: Value,
    about: str = "",
    *,
    search: tuple[Value, ...] | None = None,
    minimum: float | None = 0,
    maximum: float | None = None,
) -> Value:
    """Declare a setting of a strategy, which users change with `--set STRATEGY.NAME=VALUE`.

    `search` is the range worth tuning over, or the choices. `minimum` and `maximum` bound numbers.
    """
    if not isinstance(default, Plain):
        raise InputError(
            f"hyper({default!r}) must hold one number, string or bool. Declare one for each value."
        )
    return cast(Value, Hyper(default, about, search, minimum, maximum))


def declared[Declared](owner: type, kind: type[Declared]) -> dict[str, Declared]:
    """The class attributes of one kind, inherited ones first."""
    merged = {name: value for base in owner.__mro__[::-1] for name, value in vars(base).items()}
    return {name: value for name, value in merged.items() if isinstance(value, kind)}


def annotation(owner: type, name: str) -> Any:
    """The type that an attribute was declared with, or None."""
    for base in owner.__mro__:
        if (hint := get_annotations(base, format=Format.FORWARDREF).get(name)) is None:
            continue
        # One at a time, as another annotation may name what only a type checker imports.
        try:
            return _evaluated(hint, base.__module__)
        except NameError as error:
            raise InputError(
                f"The type of `{base.__name__}.{name}` is needed when it runs, but {error}. "
                "Import it outside any TYPE_CHECKING block."
            ) from None
    return None


def aliased(alias: TypeAliasType) -> Any:
    """Its value, with a forward reference for each name that only a type checker imports."""
    return call_evaluate_function(alias.evaluate_value, Format.FORWARDREF)


def _evaluated(hint: Any, module: str) -> Any:
    match hint:
        case str():
            return _evaluated(ForwardRef(hint, module=module), module)
        case ForwardRef():
            return _evaluated(hint.evaluate(), module)
        case TypeAliasType():
            return _evaluated(hint.__value__, module)
    return hint


class _Values(Spec):
    # A model that is made at run time has no source, and pydantic would search the stack for it.
    model_config = ConfigDict(use_attribute_docstrings=False)


def resolve(strategy: type, name: str, given: Mapping[str, Any]) -> dict[str, Plain]:
    """All of a strategy's settings: the given values over its defaults."""
    fields: dict[str, Any] = {
        key: (_checked_type(strategy, key, each), Field(each.default, validate_default=True))
        for key, each in declared(strategy, Hyper).items()
    }
    model = create_model(strategy.__name__, __base__=_Values, **fields)
    spellings = {key.lower(): key for key in fields}
    given = {spellings.get(key, key): value for key, value in given.items()}
    return checked(model, given, prefix=f"{name}.").model_dump()


def _checked_type(strategy: type, key: str, setting: Hyper) -> Any:
    if key.startswith("_") or hasattr(Spec, key):
        raise InputError(f"`{strategy.__name__}.{key}` cannot name a setting. Rename it.")
    kind = annotation(strategy, key) or type(setting.default)
    if kind in (int, float):
        most = _LARGEST if setting.maximum is None else setting.maximum
        return Annotated[kind, Field(ge=setting.minimum, le=kind(most)), NotBool]
    return Annotated[kind, AnyCase] if get_origin(kind) is Literal else kind
