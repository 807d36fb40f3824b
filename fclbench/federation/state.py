"""Declared state: where each piece lives, and who may read and write it.

Between hooks all state is packed. A hook unpacks what it touches, and that is packed again when it
returns, so a run that was resumed, or whose client moved, cannot differ from one that was not.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import torch

from fclbench.errors import StrategyError
from fclbench.federation.packing import Packed
from fclbench.spec.hyper import annotation

Home = Literal["local", "central", "shared"]
Side = Literal["client", "server"]

_FROM_ANNOTATION: Any = ...  # Unlike object(), it is itself after pickling.


def local(initial: Any = _FROM_ANNOTATION) -> Any:
    """Declare state that stays on one client. It starts as `initial`, or else empty."""
    return Field("local", initial)


def central(initial: Any = _FROM_ANNOTATION) -> Any:
    """Declare state that stays on the server."""
    return Field("central", initial)


def shared(initial: Any = _FROM_ANNOTATION) -> Any:
    """Declare state that the server writes and clients read. A stale copy is sent again."""
    return Field("shared", initial)


class Field:
    def __init__(self, home: Home, initial: Any) -> None:
        self.home = home
        self._initial = initial

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, strategy: Any, owner: type) -> Any:
        return self if strategy is None else strategy._state.get(self)

    def __set__(self, strategy: Any, value: Any) -> None:
        strategy._state.set(self, value)

    def __getstate__(self) -> dict[str, Any]:
        """A class from a script or a file travels without the module that its annotations name."""
        return vars(self) | {"_kind": self._kind}

    @cached_property
    def _kind(self) -> Any:
        return annotation(self.owner, self.name) if self._initial is _FROM_ANNOTATION else None

    def initial(self) -> Any:
        if self._initial is not _FROM_ANNOTATION:
            return deepcopy(self._initial)
        kind = self._kind
        if kind in (None, torch.Tensor) or NoneType in get_args(kind):
            return None
        try:
            return (get_origin(kind) or kind)()
        except TypeError as error:
            raise StrategyError(
                f"`{self.name}` has no first value. Give one, as in {self.home}(None)."
            ) from error

    def pack(self, value: Any, before: Packed | None = None) -> Packed:
        if hasattr(value, "state_dict") and hasattr(self.initial(), "load_state_dict"):
            value = {_STATE_DICT: value.state_dict()}
        try:
            # Most hooks only read most state, and comparing is far cheaper than hashing.
            return before if before and before.holds(value) else Packed.of(value)
        except StrategyError as error:
            raise StrategyError(f"In `{self.name}`: {error}") from None

    def restore(self, tree: Any, device: torch.device) -> Any:
        if not (isinstance(tree, dict) and _STATE_DICT in tree):
            return tree
        value = self.initial()
        value.load_state_dict(tree[_STATE_DICT])
        return value.to(device) if isinstance(value, torch.nn.Module) else value


_STATE_DICT = "__state_dict__"


class State:
    """The declared state as one hook sees it. `fetch` gives None for what was never written."""

    def __init__(
        self, side: Side, fetch: Callable[[Field], Packed | None], device: torch.device
    ) -> None:
        self._side, self._fetch, self._device = side, fetch, device
        self._values: dict[Field, Any] = {}
        self._fetched: dict[Field, Packed] = {}

    def get(self, field: Field) -> Any:
        if field not in self._values:
            self._require_reach(field)
            tree = self._packed_before(field).copy(self._device)
            self._values[field] = field.restore(tree, self._device)
        return self._values[field]

    def peek(self, field: Field) -> Any:
        """As `get` but with no copy, for the engine, which does not change what it reads."""
        if field in self._values:
            return self._values[field]
        return self._packed_before(field).view(self._device)

    def set(self, field: Field, value: Any) -> None:
        self._require_reach(field)
        if self._is_read_only(field):
            raise _written_by_client(field)
        self._values[field] = value

    def touched(self) -> list[Field]:
        return list(self._fetched | self._values)

    def packed(self, *homes: Home) -> dict[str, Packed]:
        """What the hook may have changed so far."""
        packed = {}
        for field, value in self._values.items():
            before = self._fetched.get(field)
            if self._is_read_only(field) and field.pack(value, before) is not before:
                raise _written_by_client(field)
            if field.home in homes:
                packed[field.name] = field.pack(value, before)
        return packed

    def _packed_before(self, field: Field) -> Packed:
        if field not in self._fetched:
            self._fetched[field] = self._fetch(field) or field.pack(field.initial())
        return self._fetched[field]

    def _is_read_only(self, field: Field) -> bool:
        return self._side == "client" and field.home == "shared"

    def _require_reach(self, field: Field) -> None:
        if (self._side, field.home) == ("client", "central"):
            raise StrategyError(
                f"`{field.name}` is central, so clients cannot reach it. Declare it shared()."
            )
        if (self._side, field.home) == ("server", "local"):
            raise StrategyError(
                f"`{field.name}` is local, so the server cannot reach it. "
                "Return it from a client's method, and call that with server.ask."
            )


def _written_by_client(field: Field) -> StrategyError:
    return StrategyError(
        f"A client changed `{field.name}`, which is shared: only the server writes it. "
        "Change a clone, and keep that in a local() field or return it."
    )
