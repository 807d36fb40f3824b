"""Imports point one way, and the commands that need no torch do not import it."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import fclbench
from fclbench.spec import plugins
from support.records import make_record, write_records

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"text"},
    {"errors"},
    {"extras", "files", "terminal"},
    {"spec"},
    {"results"},
    {"models", "data"},
    {"federation"},
    {"measure", "toolbox"},
    {"engine"},
    {"backends"},
    {"studies"},
    {"cli"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_of(name):
    folder = ROOT / "fclbench" / name
    return sorted(folder.rglob("*.py")) if folder.is_dir() else [folder.with_suffix(".py")]


def test_every_part_has_a_layer():
    parts = {path.stem for path in (ROOT / "fclbench").iterdir() if path.stem[0] != "_"}
    assert parts - {"py"} == set(HEIGHT)


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(f.parent.relative_to(ROOT).parts) for f in ROOT.glob("fclbench/**/*.py")}
    assert set(listed) == found | {
        "fclbench.published",
        "fclbench.scenarios",
        "fclbench.strategies",
    }


@pytest.mark.parametrize("part", sorted(HEIGHT))
def test_a_part_imports_only_from_below(part):
    for file in files_of(part):
        used = {name.split(".")[1] for name in imports(file) if name.startswith("fclbench.")}
        # Strategies and scenarios have no layer: the library must not import them at all.
        above = {name for name in used - {part} if HEIGHT.get(name, 99) >= HEIGHT[part]}
        assert not above, f"{file} imports {above}"


@pytest.mark.parametrize("part", ["spec", "results"])
def test_specs_and_results_never_import_torch(part):
    assert not [file for file in files_of(part) for name in imports(file) if "torch" in name]


def test_the_library_names_no_scenario():
    for file in (ROOT / "fclbench").rglob("*.py"):
        texts = {n.value for n in ast.walk(ast.parse(file.read_bytes())) if type(n) is ast.Constant}
        assert not texts & set(plugins.names(plugins.SCENARIOS)), file


def test_built_in_strategies_use_only_the_public_api():
    import fclbench.toolbox

    public = {f"fclbench.{name}" for name in fclbench.__all__}
    public |= {f"fclbench.toolbox.{name}" for name in fclbench.toolbox.__all__}
    for file in (ROOT / "strategies").glob("*.py"):
        assert {name for name in imports(file) if name.startswith("fclbench")} <= public, file


def test_every_export_exists_and_is_known_to_type_checkers():
    typed = {name.rpartition(".")[2] for name in imports(ROOT / "fclbench/__init__.py")}
    for name in fclbench.__all__:
        assert getattr(fclbench, name) is not None
        assert name in typed


@pytest.mark.parametrize(
    "command", ["--help", "list", "show fedqcl", "show wikiart", "leaderboard"]
)
def test_light_commands_do_not_import_torch(command, tmp_path):
    from fclbench.cli.listing import list_all

    list_all()  # Fills the catalogue.
    write_records(tmp_path / "results", [make_record("fedavg", 0)])
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fclbench", *command.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported
