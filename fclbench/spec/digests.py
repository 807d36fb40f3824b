"""Digests of code, so that a result is never reused once the code behind it has changed."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_LIBRARY = Path(__file__).resolve().parents[1]
_TRAINING_CODE = ("data", "models", "federation", "toolbox", "measure", "engine", "spec/seeds.py")
_INSTALLED = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


@cache
def engine_digest() -> str:
    """Of the code that prepares data, trains and scores."""
    paths = [_LIBRARY / part for part in _TRAINING_CODE]
    files = [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
    return _digest(file.read_text(encoding="utf-8") for file in files)


def source_digest(*definitions: Any) -> str:
    """Of classes and functions, with their base classes and the project code that they import."""
    reader = _Reader()
    for definition in definitions:
        reader.read(definition)
    return _digest(reader.texts)


def source_files(definition: Any) -> list[Path]:
    reader = _Reader()
    reader.read(definition)
    return reader.files


def variables(owner: type) -> dict[str, str]:
    """The values in a class, its bases and their modules, to tell which a run has changed."""
    spaces: list[Any] = [base for base in owner.__mro__ if _is_authors(base)]
    spaces += [inspect.getmodule(base) for base in spaces]
    return {
        f"{space.__name__}.{name}" if isinstance(space, type) else name: _Reader().describe(value)
        for space in spaces
        for name, value in vars(space).items()
        if not name.startswith("__") and not callable(value) and not isinstance(value, ModuleType)
    }


def _is_authors(base: type) -> bool:
    module = inspect.getmodule(base)
    return module is not None and base is not object and not _is_library(module)


def _digest(texts: Iterable[str]) -> str:
    return sha256(repr(sorted(texts)).encode()).hexdigest()[:16]


class _Reader:
    """Collects a module's whole text, or, from a script or a notebook, the code that is used."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.files: list[Path] = []
        self._seen: dict[int, Any] = {}

    def read(self, definition: Any) -> None:
        for each in getattr(definition, "__mro__", [definition]):
            if not self._is_new(each):
                continue
            module = inspect.getmodule(each)
            if module is None or module.__name__ == "__main__" or "<locals>" in _qualname(each):
                self._read_live(each)
            elif not _is_library(module):
                self._read_module(module)

    def _is_new(self, value: Any) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def _read_module(self, module: ModuleType) -> None:
        path = _file_of(module)
        if path is None or path in self.files:
            return
        self.files.append(path)
        text = _text_as_imported(module, path)
        self.texts.append(text)
        for imported in _imports(text, module.__package__):
            if _is_project_code(imported, module):
                self._read_module(imported)

    def _read_live(self, definition: Any) -> None:
        if isinstance(definition, type):
            members = {k: v for k, v in vars(definition).items() if not k.startswith("_abc")}
        elif inspect.isfunction(definition):
            self.texts.append(_describe_code(definition.__code__))
            used = {n: definition.__globals__.get(n) for n in _names(definition.__code__)}
            members = used | dict(inspect.getclosurevars(definition).nonlocals)
            members["defaults"] = (definition.__defaults__, definition.__kwdefaults__)
        else:
            return
        for name, value in members.items():
            if value is not None and (callable(value) or not name.startswith("__")):
                self.texts.append(f"{_qualname(definition)}.{name} = {self.describe(value)}")

    def describe(self, value: Any) -> str:
        value = getattr(value, "fget", None) or getattr(value, "__func__", value)
        if isinstance(value, ModuleType):
            if _is_project_code(value, None):
                self._read_module(value)
            return value.__name__
        if inspect.isclass(value) or inspect.isfunction(value):
            module = inspect.getmodule(value)
            if module is None or module.__name__ == "__main__" or _is_project_code(module, None):
                self.read(value)
            return _qualname(value)
        if isinstance(value, dict):
            return repr([(repr(key), self.describe(each)) for key, each in value.items()])
        if isinstance(value, list | tuple):
            return repr([self.describe(each) for each in value])
        if isinstance(value, set | frozenset):
            return repr(sorted(map(self.describe, value)))
        if hasattr(value, "tolist"):  # An array's own repr leaves values out.
            return repr(value.tolist())
        if " at 0x" not in repr(value):
            return repr(value)
        contents = getattr(value, "__dict__", {}) if self._is_new(value) else {}
        return self.describe(type(value)) + self.describe(contents)


def _qualname(definition: Any) -> str:
    return getattr(definition, "__qualname__", "")


def _describe_code(code: CodeType) -> str:
    """Without line numbers, which change whenever anything is typed above."""
    constants = [
        _describe_code(each)
        if isinstance(each, CodeType)
        else repr(sorted(map(repr, each)) if isinstance(each, frozenset) else each)
        for each in code.co_consts
    ]
    return repr((code.co_qualname, code.co_code, code.co_names, constants))


def _names(code: CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*map(_names, inner))


@cache
def _text_as_imported(module: ModuleType, path: Path) -> str:
    """Remembered, because a long-lived process goes on running what it imported."""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _file_of(module: ModuleType) -> Path | None:
    name = getattr(module, "__file__", None)
    return Path(name).resolve() if name and name.endswith(".py") else None


def _is_library(module: ModuleType) -> bool:
    path = _file_of(module)
    return path is not None and _LIBRARY in path.parents and path.parent.name != "strategies"


def _is_project_code(module: ModuleType, importer: ModuleType | None) -> bool:
    """Whether the module is the author's own, rather than fclbench or another installed package."""
    path = _file_of(module)
    if path is None or _is_library(module):
        return False
    is_sibling = importer and module.__name__.split(".")[0] == importer.__name__.split(".")[0]
    is_installed = "site-packages" in path.parts or any(d in path.parents for d in _INSTALLED)
    return bool(is_sibling) or not is_installed or module.__name__.startswith("fclbench.")


def _imports(text: str, package: str | None) -> Iterator[ModuleType]:
    for node in ast.walk(ast.parse(text)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
        yield from (sys.modules[name] for name in names if name in sys.modules)
