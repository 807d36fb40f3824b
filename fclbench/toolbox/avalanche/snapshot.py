"""The state of plugins as a tree of tensors and plain values, and back.

A snapshot names no class or function. Those that the plugins' constructors made are made again in
every hook, and are found by their number; any other object must be of a kind that is listed here.
"""

import inspect
import logging
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from copy import deepcopy
from enum import Enum
from typing import Any

import numpy as np
import torch
from avalanche.core import BasePlugin
from avalanche.training.utils import ParamData
from torch import Tensor, nn

from fclbench.errors import StrategyError
from fclbench.toolbox.avalanche.model import Model

_VALUES: dict[str, type] = {kind.__name__: kind for kind in (tuple, set, frozenset, torch.Size)}
_MAPPINGS: dict[str, type] = {
    kind.__name__: kind for kind in (dict, OrderedDict, Counter, defaultdict)
}
_FACTORIES = (dict, list, set, int, float)


class Snapshots:
    """Takes and restores the state of `plugins`, which must be fresh from their constructors.

    They may refer to the model, its parts and whatever is `borrowed`. That is not their state.
    """

    def __init__(self, plugins: Sequence[BasePlugin], model: Model, *borrowed: object) -> None:
        self._plugins, self._model = plugins, model
        foreign = (*model.modules(), *model.parameters(), *model.buffers(), *borrowed, *_FACTORIES)
        self._foreign = set(map(id, foreign))
        self._given: dict[int, Any] = {id(each): each for each in foreign}
        self._note(plugins)

    def take(self) -> list[Any]:
        writer = _Writer(self._given.values(), self._foreign, self._model)
        return [writer.write(plugin, type(plugin).__name__) for plugin in self._plugins]

    def restore(self, snapshot: list[Any]) -> None:
        reader = _Reader(self._given.values(), self._model)
        for node in snapshot:
            reader.read(node)

    def _note(self, value: Any) -> None:
        if isinstance(value, dict):
            self._note([getattr(value, "default_factory", None), *value.values()])
        elif isinstance(value, list | tuple | deque):
            for item in value:
                self._note(item)
        elif id(value) not in self._given and _is_restored_in_place(value):
            self._given[id(value)] = value
            if _is_plain_object(value):
                self._note(vars(value))


def _is_constant(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(value, type | Enum | torch.dtype | logging.Logger)


def _is_trained(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_leaf and value.requires_grad


def _is_plain_object(value: Any) -> bool:
    """Whether its attributes are all of its state, which is not so for a type written in C."""
    allocator: object = type(value).__new__
    return (
        allocator is object.__new__
        and hasattr(value, "__dict__")
        and not (_is_constant(value) or hasattr(value, "load_state_dict"))
    )


def _is_restored_in_place(value: Any) -> bool:
    has_state_dict = hasattr(value, "load_state_dict")
    return _is_constant(value) or _is_trained(value) or has_state_dict or _is_plain_object(value)


class _Writer:
    def __init__(self, given: Iterable[Any], foreign: set[int], model: Model) -> None:
        self._given = {id(each): number for number, each in enumerate(given)}
        self._foreign, self._model = foreign, model
        self._written: dict[int, tuple[int, Any]] = {}  # Values are held, to keep their ids taken.

    def write(self, value: Any, path: str) -> Any:
        if value is None or type(value) in (str, int, float, bool) or isinstance(value, np.generic):
            return value
        if type(value) in _VALUES.values():
            return "value", type(value).__name__, self._items(value, path)
        if isinstance(value, torch.device):
            return "device", value.type == "cpu"
        # What two attributes share, they must still share afterwards.
        if id(value) in self._written:
            return "again", self._written[id(value)][0]
        self._written[id(value)] = len(self._written), value
        if id(value) in self._given:
            return "given", self._given[id(value)], self._state_of(value, path)
        return self._describe(value, path)

    def _state_of(self, value: Any, path: str) -> Any:
        if id(value) in self._foreign or _is_constant(value):
            return None
        if _is_trained(value):
            return value.detach()
        if _is_plain_object(value):
            return {name: self.write(each, f"{path}.{name}") for name, each in vars(value).items()}
        return self.write(dict(value.state_dict()), path)

    def _describe(self, value: Any, path: str) -> Any:
        if isinstance(value, Tensor) and not _is_trained(value):
            return "tensor", value, value.is_cpu
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return "array", torch.from_numpy(value.copy())
        if type(value) is ParamData:
            return "param", value.name, self.write(value.data, path)
        if type(value) is Model and value.outline() == self._model.outline():
            modes = [layer.training for layer in value.modules()]
            return "model", dict(value.state_dict()), value.frozen_names(), modes
        if type(value) is list:
            return "list", self._items(value, path)
        if type(value) is deque:
            return "deque", value.maxlen, self._items(value, path)
        if type(value) in _MAPPINGS.values():
            factory = self.write(getattr(value, "default_factory", None), path)
            items = [
                (self.write(k, path), self.write(v, f"{path}[{k!r}]")) for k, v in value.items()
            ]
            return "mapping", type(value).__name__, factory, items
        raise StrategyError(
            f"`{path}` holds a {type(value).__name__}, which cannot be kept between rounds. "
            "Keep tensors, ParamData, copies of the whole model and plain values, in containers or "
            "in objects that the plugin's constructor makes."
        )

    def _items(self, values: Iterable[Any], path: str) -> list[Any]:
        # The order of a set of strings differs from process to process.
        ordered = sorted(values, key=repr) if isinstance(values, set | frozenset) else values
        return [self.write(each, f"{path}[{index}]") for index, each in enumerate(ordered)]


class _Reader:
    """Meets the objects in the order in which `_Writer` did, and so numbers them alike."""

    def __init__(self, given: Iterable[Any], model: Model) -> None:
        self._given, self._model = list(given), model
        self._read: list[Any] = []

    def read(self, node: Any) -> Any:
        match node:
            case ("value", kind, items):
                return _VALUES[kind]([self.read(item) for item in items])
            case ("device", is_cpu):
                return torch.device("cpu") if is_cpu else next(self._model.parameters()).device
            case ("again", number):
                return self._read[number]
            case ("given", number, state):
                return self._load(self._numbered(self._given[number]), state)
            case ("tensor", tensor, is_cpu):
                return self._numbered(tensor.cpu() if is_cpu else tensor)
            case ("array", tensor):
                return self._numbered(tensor.cpu().numpy())
            case ("param", name, data):
                param = self._numbered(ParamData.__new__(ParamData))
                tensor = self.read(data)
                param.__init__(name, init_tensor=tensor, device=tensor.device)
                return param
            case ("model", weights, frozen, modes):
                return self._numbered(self._copy_of_model(weights, frozen, modes))
            case ("list", items):
                return self._filled([], items)
            case ("deque", longest, items):
                return self._filled(deque(maxlen=longest), items)
            case ("mapping", kind, factory, items):
                mapping = self._numbered(_MAPPINGS[kind]())
                if factory is not None:
                    mapping.default_factory = self.read(factory)
                mapping.update({self.read(key): self.read(value) for key, value in items})
                return mapping
        return node

    def _numbered(self, value: Any) -> Any:
        self._read.append(value)
        return value

    def _filled(self, empty: Any, items: list[Any]) -> Any:
        self._numbered(empty).extend([self.read(item) for item in items])
        return empty

    def _load(self, value: Any, state: Any) -> Any:
        if isinstance(state, Tensor):
            value.data = state.to(value.device)
        elif isinstance(state, dict):
            vars(value).clear()
            vars(value).update({name: self.read(each) for name, each in state.items()})
        elif state is not None:
            value.load_state_dict(self.read(state))
        return value

    def _copy_of_model(
        self, weights: dict[str, Tensor], frozen: list[str], modes: list[bool]
    ) -> nn.Module:
        copy = deepcopy(self._model)
        copy.load_state_dict(weights)
        copy.freeze_only(frozen)
        for layer, is_training in zip(copy.modules(), modes, strict=True):
            layer.training = is_training
        return copy
