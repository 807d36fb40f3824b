"""An author's own modules, as opposed to fclbench and other installed packages."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[1]
_INSTALLED = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


@dataclass(frozen=True)
class Source:
    spec: ModuleSpec
    path: Path
    text: str
    """As first seen, because a long-lived process goes on running what it imported."""

    @property
    def is_importable(self) -> bool:
        """Whether it goes by its file's name. A strategy's own file is loaded under another."""
        return self.spec.name.rpartition(".")[2] in (self.path.stem, self.path.parent.name)

    def edited(self) -> str | None:
        """The file's text, if that is now another."""
        text = _read(self.path) if self.path.exists() else self.text
        return None if text == self.text else text

    def imports(self) -> Iterator[ModuleSpec]:
        """The author's modules that it imports, even inside a function that has not run."""
        for name in _imported_names(self.text, self.spec.parent):
            if (spec := locate(name)) and is_own(spec, self.spec):
                yield spec


_seen: dict[Path, Source] = {}


def with_imports(modules: Iterable[ModuleSpec]) -> list[Source]:
    found: dict[Path, Source] = {}
    waiting = list(modules)
    while waiting:
        spec = waiting.pop()
        if (path := _file_of(spec)) and path not in found:
            if path not in _seen or _seen[path].spec is not spec:  # A reload makes a new spec.
                _seen[path] = Source(spec, path, _read(path))
            found[path] = _seen[path]
            waiting += found[path].imports()
    return list(found.values())


def forget_if_edited(folder: Path) -> None:
    """Have a folder's modules imported anew: all of them, as one may hold another's values."""
    inside = [s for s in _seen.values() if folder in s.path.parents and s.is_importable]
    if any(source.edited() is not None for source in inside):
        for source in inside:
            del _seen[source.path]
            sys.modules.pop(source.spec.name, None)


def locate(name: str) -> ModuleSpec | None:
    """Find a module without importing it or its packages."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if not (package := name.rpartition(".")[0]):
        return find_spec(name)
    folders = getattr(locate(package), "submodule_search_locations", None)
    with suppress(KeyError):  # A namespace package asks for its parent in sys.modules.
        return PathFinder.find_spec(name, folders) if folders else None
    return None


def is_library(spec: ModuleSpec) -> bool:
    path = _file_of(spec)
    return path is not None and LIBRARY in path.parents and path.parent.name != "strategies"


def is_own(spec: ModuleSpec, importer: ModuleSpec | None = None) -> bool:
    path = _file_of(spec)
    if path is None or is_library(spec):
        return False
    is_installed = "site-packages" in path.parts or any(d in path.parents for d in _INSTALLED)
    packages = ("fclbench", importer.name.partition(".")[0] if importer else None)
    return not is_installed or spec.name.partition(".")[0] in packages


def _file_of(spec: ModuleSpec) -> Path | None:
    return Path(spec.origin).resolve() if spec.origin and spec.origin.endswith(".py") else None


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _imported_names(text: str, package: str | None) -> Iterator[str]:
    # What cannot be imported is reported by Python, when and if that line runs.
    with suppress(SyntaxError, ImportError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from (alias.name, alias.name.partition(".")[0])
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
