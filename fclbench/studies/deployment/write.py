"""Writing the Flower app of a federation. No image is read."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fclbench.data.fitting import fit
from fclbench.data.table import fold, tidy
from fclbench.errors import InputError
from fclbench.extras import require_extra
from fclbench.files import require_new_folder
from fclbench.models import registry
from fclbench.spec import plugins
from fclbench.spec.digests import sources
from fclbench.spec.project import Source
from fclbench.spec.scenario import DEFAULT_PROFILE
from fclbench.spec.settings import Settings
from fclbench.studies.deployment.agreement import CODE, FILE, Agreement, Columns, without_rows
from fclbench.studies.deployment.config import RunConfig
from fclbench.studies.plan import Contest, Entrant, plan
from fclbench.studies.selection import ScenarioChoice, StrategyChoice

_APP = '''"""What Flower loads. The federation itself is described in federation.json."""

from pathlib import Path

import fclbench

apps = fclbench.flower_apps(Path(__file__).parent)
server = apps[0]
client = apps[1]
'''


def deploy(
    folder: str | Path,
    scenario: ScenarioChoice,
    strategy: StrategyChoice,
    *,
    sites: Iterable[str],
    classes: Iterable[str],
    profile: str = DEFAULT_PROFILE,
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Do what `fclbench deploy` does: write a Flower app into a new folder."""
    require_extra("flower")
    folder = Path(folder).expanduser()
    contests = plan(scenario, strategy, profile, 0, settings or {})
    if len(contests) != 1 or len(contests[0].entrants) != 1:
        raise InputError("An app runs one strategy on one scenario. Write one for each.")
    contest = contests[0]
    (entrant,) = contest.entrants
    files, strategy_file = _own_code(entrant, contest.settings)
    agreement = _agreement(
        contest, _names("sites", sites), _names("classes", classes), strategy_file
    )
    require_new_folder(folder, "Write the app to another folder.")

    for place, source in files.items():
        (folder / CODE / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / CODE / place)
    (folder / FILE).write_text(agreement.model_dump_json(indent=1) + "\n", encoding="utf-8")
    (folder / "federation_app.py").write_text(_APP, encoding="utf-8")
    (folder / "pyproject.toml").write_text(_project(), encoding="utf-8")
    return folder


def _agreement(
    contest: Contest, sites: list[str], classes: list[str], strategy_file: str | None
) -> Agreement:
    source = contest.scenario.source
    for key in sorted(contest.fixed & {"clients", "alpha"}):
        raise InputError(f"{key} would have no effect: the sites are the clients. Leave it out.")
    if source.task and not source.order:
        raise InputError(
            f"The server sees no data, so it must be told the tasks. List the values of "
            f"{source.task!r} in data.order of the scenario {contest.scenario.name}."
        )
    tasks = _names("tasks", map(str, source.order)) if source.order else None
    excluded = list(map(str, source.exclude))
    for label in sorted(set(map(fold, classes)) & set(map(fold, excluded))):
        raise InputError(f"The class {label!r} is in data.exclude too. Remove it from one.")
    drawn = contest.settings.model_copy(update={"alpha": Settings().alpha})
    settings = fit(drawn, without_rows(sites, classes, tasks), contest.written)
    (entrant,) = replace(contest, settings=settings, optional=frozenset()).supported().entrants
    columns = source.model_dump(include=set(Columns.model_fields))
    return Agreement(
        scenario=contest.scenario.name,
        scenario_version=contest.scenario.version,
        profile=contest.profile,
        strategy=entrant.name,
        strategy_file=strategy_file,
        settings=settings,
        strategy_settings=entrant.settings,
        overrides=contest.overrides,
        sites=sites,
        classes=classes,
        excluded=excluded,
        tasks=tasks,
        columns=Columns(**columns if source.split else columns | {"test_split": None}),
    )


def _names(kind: str, given: Iterable[str]) -> list[str]:
    names = [tidy(str(name)) for name in ([given] if isinstance(given, str) else given)]
    if not (names and all(names)):
        raise InputError(f"Name the {kind}, as in --{kind} first,second. No name may be empty.")
    for name, count in Counter(map(fold, names)).items():
        if count > 1:
            raise InputError(f"The {kind} hold {name!r} twice. Name each once.")
    return names


def _own_code(entrant: Entrant, settings: Settings) -> tuple[dict[Path, Path], str | None]:
    """The files that the app must bring, by their places in it; and the strategy's among them."""
    own = sources(registry.builder(settings)) if ":" in settings.model else []
    if entrant.name in plugins.names(plugins.STRATEGIES):
        return {_place(each): each.path for each in own}, None
    files = sources(entrant.strategy)
    home = [each for each in files if each.spec.name == entrant.strategy.__module__]
    if not home or home[0].is_importable:
        raise InputError(
            f"Sites cannot load {entrant.name}. Name it by its file, as in --strategy mine.py, "
            "or install it as a plugin on every machine."
        )
    return {_place(each): each.path for each in own + files}, home[0].path.name


def _place(source: Source) -> Path:
    """Where a module must lie to be imported under its name."""
    depth = source.spec.name.count(".") + 1 + (source.path.name == "__init__.py")
    return Path(*source.path.parts[-depth:])


def _project() -> str:
    config = "".join(
        f"# {field.description}\n{key} = {json.dumps(field.default)}\n"
        for key, field in RunConfig.model_fields.items()
    )
    return (
        f'[project]\nname = "fclbench-federation"\nversion = "{version("fclbench")}"\n'
        'description = "Federated continual learning among sites that keep their data"\n'
        "# Each party installs fclbench itself, and Flower fetches nothing.\ndependencies = []\n\n"
        '[tool.flwr.app]\npublisher = "fclbench"\n\n'
        '[tool.flwr.app.components]\nserverapp = "federation_app:server"\n'
        'clientapp = "federation_app:client"\n\n'
        f"[tool.flwr.app.config]\n{config}"
    )
