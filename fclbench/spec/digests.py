"""Digests of code, so that a result is never reused once the code behind it has changed."""

from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from typing import Any

from fclbench.spec.live import Reading, code_unlike_text
from fclbench.spec.project import LIBRARY, Source, with_imports
from fclbench.terminal import say

_TRAINING_CODE = (
    *("data", "models", "federation", "toolbox", "measure", "engine"),
    *("spec/seeds.py", "results/metrics.py"),
)


@cache
def engine_digest() -> str:
    """Of the code that prepares data, trains and scores."""
    paths = [LIBRARY / part for part in _TRAINING_CODE]
    files = [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
    return _digest(file.read_text(encoding="utf-8") for file in files)


def source_digest(*definitions: Any) -> str:
    """Of classes and functions, with their base classes and the project code that they import."""
    reading = Reading(*definitions)
    texts = reading.texts
    for source in with_imports(reading.modules):
        texts.append(source.text)
        if edited := source.edited() or code_unlike_text(source):
            # A fresh worker would import the new text, so the run must pass for neither.
            texts.append(edited)
            say(f"Warning: {source.path} changed after it was imported. Reload it, or restart.")
    return _digest(texts)


def sources(definition: Any) -> list[Source]:
    """The files behind a class or a function."""
    return with_imports(Reading(definition).modules)


def _digest(texts: Iterable[str]) -> str:
    return sha256(repr(sorted(texts)).encode()).hexdigest()[:16]
