"""An installable package around a working strategy, for its author to edit."""

import keyword
import re
from importlib.util import find_spec
from pathlib import Path
from string import Template

from fclbench.errors import InputError
from fclbench.files import require_new_folder
from fclbench.spec import plugins

_TEMPLATES = Path(__file__).with_name("template")
_FILES = {
    "strategy.txt": "src/$module.py",
    "test.txt": "tests/test_$module.py",
    "pyproject.txt": "pyproject.toml",
    "readme.txt": "README.md",
    "workflow.txt": ".github/workflows/test.yml",
    "gitignore.txt": ".gitignore",
}


def write_package(folder: Path) -> str:
    """Write the package into a new folder, and return the strategy's name."""
    name = folder.name.lower()
    module = name.replace("-", "_")
    _require_free(name, module)
    require_new_folder(folder, "Start it in another folder.")
    words = {"name": name, "module": module, "kind": module.title().replace("_", "") + "Strategy"}
    for template, place in _FILES.items():
        path = folder / Template(place).substitute(words)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = (_TEMPLATES / template).read_text(encoding="utf-8")
        path.write_text(Template(text).substitute(words), encoding="utf-8")
    return name


def _require_free(name: str, module: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or keyword.iskeyword(module):
        raise InputError(
            f"{name!r} cannot name a package. Use letters, digits and hyphens, as in my-method."
        )
    if name in (*plugins.names(plugins.STRATEGIES), "all", "core"):
        raise InputError(f"The name {name!r} is taken by a strategy. Choose another.")
    if (found := find_spec(module)) and found.origin:
        raise InputError(f"The name {name!r} is taken by a Python module. Choose another.")
