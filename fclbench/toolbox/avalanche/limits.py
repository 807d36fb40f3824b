"""What a plugin may not do. Each of these would otherwise have no effect, without a word."""

from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn

from avalanche.core import BasePlugin, SupervisedMetaLearningPlugin

from fclbench.errors import StrategyError

ADVICE = "Write this method as an fclbench.Strategy instead."

_HOOKS = [
    name for name in dir(SupervisedMetaLearningPlugin) if name.startswith(("before", "after"))
]
_NEVER_CALLED = [name for name in _HOOKS if {"eval", "inner", "outer"} & set(name.split("_"))]


def overrides(plugin: BasePlugin, hook: str) -> bool:
    inherited = getattr(SupervisedMetaLearningPlugin, hook)
    return getattr(type(plugin), hook, inherited) is not inherited


def require_runnable(plugins: Sequence[BasePlugin]) -> None:
    if not (
        isinstance(plugins, list | tuple)
        and plugins
        and all(isinstance(plugin, BasePlugin) for plugin in plugins)
    ):
        raise StrategyError(
            "`make_plugins` must return a list of Avalanche plugins, as in [plugins.LwFPlugin()]."
        )
    for plugin in plugins:
        name = type(plugin).__name__
        if needed := [hook for hook in _NEVER_CALLED if overrides(plugin, hook)]:
            raise StrategyError(
                f"{name} needs `{needed[0]}`, but clients run only the hooks of plain training. "
                + ADVICE
            )
        if not any(overrides(plugin, hook) for hook in _HOOKS):
            raise StrategyError(f"{name} overrides none of Avalanche's hooks. Check their names.")


class NotOfferedError(StrategyError, AttributeError):
    """An AttributeError too, so that a plugin may ask with `hasattr`."""


class StandIn:
    """Offers a part of one of Avalanche's objects, and refuses the rest by name."""

    _known_as: ClassVar[str]
    _writable: ClassVar[tuple[str, ...]] = ()

    def __init__(self, **offered: Any) -> None:
        vars(self).update(offered)

    def __getattr__(self, name: str) -> NoReturn:
        raise NotOfferedError(
            f"A plugin uses `{self._known_as}.{name}`, which a client does not have. {ADVICE}"
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._writable:
            raise StrategyError(
                f"A plugin sets `{self._known_as}.{name}`, which a client cannot honour. {ADVICE}"
            )
        super().__setattr__(name, value)
