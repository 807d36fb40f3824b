"""`fclbench list`"""

from collections.abc import Callable

from fclbench.errors import InputError
from fclbench.spec import plugins


def list_all() -> None:
    """List the scenarios, strategies and models."""
    from fclbench.cli.layout import columns
    from fclbench.spec.catalogue import describe
    from fclbench.spec.scenario import find_scenario

    def summary(name: str) -> str:
        return describe(plugins.find(plugins.STRATEGIES, "strategy", name)).summary

    scenarios = _rows(plugins.SCENARIOS, lambda name: find_scenario(name).description)
    print(f"Scenarios\n{columns(scenarios)}\n")
    print(f"Strategies\n{columns(_rows(plugins.STRATEGIES, summary))}\n")
    print(f"Models\n{columns([[', '.join(plugins.names(plugins.MODELS))]])}")


def _rows(group: str, describe: Callable[[str], str]) -> list[list[str]]:
    rows = []
    for name in plugins.names(group):
        try:
            rows.append([name, describe(name)])
        except InputError as error:
            rows.append([name, f"BROKEN. {error}"])
    return rows
