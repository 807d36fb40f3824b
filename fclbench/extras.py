"""Optional dependencies, and what to say when one is missing."""

import shlex
from importlib.util import find_spec
from pathlib import Path

from fclbench.errors import InputError

_MODULES = {"avalanche": "avalanche", "flower": "flwr", "ray": "ray"}


def require_extra(extra: str) -> None:
    if find_spec(_MODULES[extra]) is None:
        raise InputError(f"{extra.capitalize()} is not installed. Run {_install_command(extra)}.")


def _install_command(extra: str) -> str:
    project = Path(__file__).parents[1]
    if (project / "pyproject.toml").is_file():
        return f"`pip install --editable {shlex.quote(f'{project}[{extra}]')}`"
    return f"`pip install '.[{extra}]'` in the folder of fclbench's source"
