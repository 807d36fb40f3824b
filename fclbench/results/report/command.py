"""The command that repeats a row's runs."""

import shlex
from collections.abc import Iterator

from fclbench.results.differences import spelt
from fclbench.results.record import Summary
from fclbench.results.rows import Row
from fclbench.spec import plugins


def command(row: Row) -> str:
    """It spells out `lr` and the strategy's own settings, so no tuned value takes their place."""
    run = row.runs[0]
    files = _files(run)
    options = {
        "scenario": files.get("scenario", run.scenario),
        "strategy": files.get("strategy", run.strategy),
        "profile": run.profile,
        "seeds": ",".join(str(run.seed) for run in row.runs),
        "device": run.environment.device.partition(":")[0],
        "out": "repeat",
    }
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    return shlex.join(["fclbench", "run", *words, *_assignments(run)])


def needed_files(row: Row) -> list[str]:
    """The files that the command names. A record knows their stems, but not their folders."""
    return list(_files(row.runs[0]).values())


def _files(run: Summary) -> dict[str, str]:
    files = {}
    if run.scenario not in plugins.names(plugins.SCENARIOS):
        files["scenario"] = f"{run.scenario}.toml"
    if run.strategy not in plugins.names(plugins.STRATEGIES):
        files["strategy"] = f"{run.strategy}.py"
    return files


def _assignments(run: Summary) -> Iterator[str]:
    named = {"lr", *run.overrides}
    if "model" in named and run.settings.get("inputs") is None:
        named.add("image_size")  # Another model may bring another default.
    for key, value in run.settings.items():
        # `--set` cannot give a strategy's own setting the value None, so that is its default.
        if key in named or ("." in key and value is not None):
            yield from ("--set", spelt({key: value}))
