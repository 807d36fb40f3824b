"""`fclbench show`"""

from typing import TYPE_CHECKING, Annotated

import typer

from fclbench.errors import match
from fclbench.spec import plugins

if TYPE_CHECKING:
    from fclbench.spec.catalogue import Description
    from fclbench.spec.scenario import Scenario


def show(
    name: Annotated[str, typer.Argument(help="A scenario or a strategy, by name or as a file.")],
) -> None:
    """Show a scenario's or a strategy's settings."""
    from fclbench.spec.catalogue import Description, describe
    from fclbench.spec.scenario import find_scenario

    scenarios, strategies = plugins.names(plugins.SCENARIOS), plugins.names(plugins.STRATEGIES)
    if name.lower().endswith(".py"):
        from fclbench.studies.selection import choose_strategies

        for own_name, strategy in choose_strategies([name]).items():
            print(_strategy(own_name, Description.of(strategy)))
        return
    if not name.lower().endswith(".toml"):
        name = match("scenario or strategy", name, scenarios + strategies)
    if name in strategies:
        print(_strategy(name, describe(plugins.find(plugins.STRATEGIES, "strategy", name))))
    else:
        print(_scenario(find_scenario(name)))


def _strategy(name: str, description: "Description") -> str:
    from fclbench.cli.layout import columns

    rows = []
    for key, setting in description.settings.items():
        search = f" Search: {', '.join(map(_spell, setting.search))}." if setting.search else ""
        rows.append([f"{name}.{key}", _spell(setting.default), setting.about + search])
    return f"{name}: {description.documentation}\n\n{columns(rows)}".rstrip()


def _scenario(scenario: "Scenario") -> str:
    from fclbench.cli.layout import columns
    from fclbench.results.text import printable
    from fclbench.spec.scenario import general

    profiles = [values | general(values).model_dump() for values in scenario.profiles.values()]
    keys = dict.fromkeys([*general({}).model_dump(), *(key for each in profiles for key in each)])
    rows = [[key, *(_spell(each.get(key)) for each in profiles)] for key in keys]
    source = scenario.source.model_dump(exclude_defaults=True)
    return "\n\n".join(
        [
            printable(f"{scenario.name}, version {scenario.version}: {scenario.description}"),
            columns([[f"data.{key}", _spell(value)] for key, value in source.items()]),
            columns([["", *scenario.profiles], *rows]),
        ]
    )


def _spell(value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:g}"
        case tuple():
            return ", ".join(map(_spell, value))
    return str(value)
