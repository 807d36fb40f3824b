"""The values around a strategy, to tell which of them a run has changed."""

import inspect
import sys
from types import FunctionType, ModuleType

from fclbench.federation.state import Field
from fclbench.federation.strategy import Strategy
from fclbench.spec.digests import sources
from fclbench.spec.live import Reading

_DEFINITIONS = (type, FunctionType, ModuleType, Field)


class Variables:
    """Those of its classes, their modules, and the author's modules that these have imported."""

    def __init__(self, kind: type[Strategy]) -> None:
        classes = [base for base in kind.__mro__ if base not in Strategy.__mro__]
        imported = [sys.modules.get(source.spec.name) for source in sources(kind)]
        self._prefixes = {each: f"{each.__name__}." for each in [*classes, *imported] if each}
        self._prefixes |= {home: "" for home in map(inspect.getmodule, classes) if home}
        self._before = self._values()

    def changed(self) -> list[str]:
        return [name for name, value in self._values().items() if self._before.get(name) != value]

    def _values(self) -> dict[str, str]:
        return {
            prefix + name: Reading().describe(value)
            for space, prefix in self._prefixes.items()
            for name, value in vars(space).items()
            if not name.startswith("__") and not isinstance(value, _DEFINITIONS)
        }
