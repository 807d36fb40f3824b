"""Scenario files: data, settings, and profiles that override some of the settings."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import Field

from fclbench.errors import InputError, match
from fclbench.spec import plugins
from fclbench.spec.settings import Settings
from fclbench.spec.source import Source
from fclbench.spec.values import Spec, Whole, checked

DEFAULT_PROFILE = "quick"
_LARGEST_FILE = 2**20

Values = dict[str, Any]
"""Settings as they were written, with a strategy's own keyed `STRATEGY.NAME`."""


class _Head(Spec):
    description: str = ""
    version: Whole = Field(default=1, ge=1)
    data: dict[str, Any]
    profiles: dict[str, dict[str, Any]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Scenario:
    name: str
    description: str
    version: int
    source: Source
    profiles: dict[str, Values]

    def profile(self, name: str) -> str:
        return match(f"profile of {self.name}", name, self.profiles)


def find_scenario(name: str) -> Scenario:
    """A registered scenario, or the one in a `.toml` file."""
    if name.lower().endswith(".toml"):
        path = Path(name).expanduser()
        return _read(path.stem, path)
    point = plugins.find(plugins.SCENARIOS, "scenario", name)
    folder = resources.files(plugins.load(point.module))
    return _read(point.name, Path(str(folder)) / f"{point.name}.toml")


def general(values: Values) -> Settings:
    """The checked settings among `values` that belong to no strategy."""
    return checked(Settings, {key: value for key, value in values.items() if "." not in key})


def owned_by(strategy: str, values: Values) -> Values:
    prefix = f"{strategy.lower()}."
    return {k.removeprefix(prefix): value for k, value in values.items() if k.startswith(prefix)}


def owners(values: Values) -> set[str]:
    return {key.rpartition(".")[0] for key in values if "." in key}


def flatten(table: Mapping[str, Any]) -> Values:
    """Nested tables as dotted keys, in lower case."""
    values: Values = {}
    for key, value in _leaves(table, ""):
        if values.setdefault(key, value) is not value:
            raise InputError(f"{key} is set twice. Keep one of the two.")
    return values


def _leaves(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        name = prefix + str(key).strip().lower()
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{name}.")
        else:
            yield name, value


def _read(name: str, path: Path) -> Scenario:
    try:
        table = _parse(path)
        head = checked(_Head, {key: table.pop(key) for key in _Head.model_fields if key in table})
        base = flatten(table)
        profiles = {DEFAULT_PROFILE: base}
        profiles |= {profile: base | flatten(own) for profile, own in head.profiles.items()}
        for values in profiles.values():
            general(values)
        source = checked(Source, head.data, prefix="data.")
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    return Scenario(name, head.description, head.version, source, profiles)


def _parse(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError("a scenario file may hold at most 1 MiB. Is this the right file?")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1].strip() if number else ""
        raise InputError(
            f'the file is not valid TOML: {error}. Write lines as key = 3 or key = "text", '
            f"with straight quotes{f', not as: {line:.100}' if line else '.'}"
        ) from None
