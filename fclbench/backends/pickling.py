"""Pickles that carry a user's own classes and functions, which a fresh process could not import."""

from annotationlib import Format, ForwardRef, get_annotations
from io import BytesIO
from types import FunctionType
from typing import Any, TypeAliasType

import cloudpickle

from fclbench.spec.hyper import aliased


def pickled(value: object) -> bytes:
    file = BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Adds what cloudpickle lacks: type aliases, and names that only a type checker imports."""

    def reducer_override(self, obj: object) -> Any:
        match obj:
            case ForwardRef():
                return ForwardRef, (obj.__forward_arg__,)
            case TypeAliasType() if _travels(obj.__module__):
                # Its value comes after it, as the value may name the alias itself.
                return _empty_alias, (obj.__name__,), aliased(obj), None, None, _fill_alias
            case FunctionType() if _travels(obj.__module__):
                obj.__annotations__ = get_annotations(obj, format=Format.FORWARDREF)
        return super().reducer_override(obj)


def _empty_alias(name: str) -> Any:
    """Only the statement makes an alias whose value can be given later."""
    scope = {"__aliased": None}
    exec(f"type {name} = __aliased", scope)
    return scope[name]


def _fill_alias(alias: Any, value: object) -> None:
    alias.evaluate_value.__globals__["__aliased"] = value


def _travels(module: str | None) -> bool:
    return module in {"__main__", *cloudpickle.list_registry_pickle_by_value()}
