"""Giving a run the values that were tuned for it, and no others."""

from collections.abc import Mapping, Set
from pathlib import Path

from fclbench.errors import InputError
from fclbench.results.differences import spelt
from fclbench.spec.run import RunSpec
from fclbench.spec.settings import ADDED_LATER
from fclbench.spec.values import Plain
from fclbench.studies.tuning.store import Tuned, protocol, read_published, read_tuned
from fclbench.terminal import say
from fclbench.text import printable

_PAPERS_OWN_VALUES = "paper"


def with_tuned_values(
    spec: RunSpec, strategy: type, fixed: Set[str], out: Path, wanted: bool | None
) -> RunSpec:
    """`fixed` holds the keys of `--set`, and `wanted` stands for `--tuned` and `--untuned`."""
    if wanted is False:
        return spec
    stored, name = read_tuned(out, spec.scenario, spec.strategy), f"{spec.scenario} {spec.strategy}"
    published = read_published(spec.scenario, spec.strategy)
    fitting, offered = (
        {path: tuned for path, tuned in each.items() if not misfits(tuned, spec, fixed)}
        for each in (stored, published)
    )
    # Only if asked, or a command's result would change with each row that is published.
    if wanted and not fitting:
        fitting = offered
    if not fitting:
        cause = f"{out} has no values for it"
        if stored:
            cause = f"its values were tuned {_nearest(stored, spec, fixed)}"
        if wanted and published:
            cause += f", and the published ones were tuned {_nearest(published, spec, fixed)}"
        problem = printable(f"{name} is not tuned: {cause}. Run `fclbench tune` with these options")
        if wanted:
            raise InputError(f"{problem}, or leave out --tuned.")
        if any(key.lower() not in fixed for tuned in offered.values() for key in tuned.values):
            say(f"{problem}, or pass --tuned for the published values.")
        elif stored:
            say(f"{problem}.")
        return spec
    if wanted is None and spec.profile.lower() == _PAPERS_OWN_VALUES:
        say(printable(f"{name} keeps the paper's values. --tuned would use the tuned ones."))
        return spec
    path = min(fitting, key=lambda path: _distance(fitting[path], spec, fixed))
    try:
        return _applied(fitting[path], spec, strategy, fixed)
    except InputError as error:
        raise InputError(f"In {path}: {error} Delete the file, or tune again.") from None


def misfits(tuned: Tuned, spec: RunSpec, fixed: Set[str]) -> list[str]:
    """Each way in which the search differed from this run, to follow the word `tuned`."""
    held = {key: value for key, value in tuned.held.items() if key.lower() not in fixed}
    other_protocol, other_held = (
        _unlike(ADDED_LATER | tuned.protocol, protocol(spec)),
        _unlike(held, spec.all_settings),
    )
    differences = {
        f"for another protocol ({spelt(other_protocol)})": bool(other_protocol),
        f"with {spelt(other_held)}": bool(other_held),
        f"on version {tuned.scenario_version}": tuned.scenario_version != spec.scenario_version,
        "on other data": tuned.data_fingerprint != spec.data_fingerprint,
        "for other source code": tuned.strategy_digest != spec.strategy_digest,
    }
    return [difference for difference, holds in differences.items() if holds]


def _nearest(stored: Mapping[Path, Tuned], spec: RunSpec, fixed: Set[str]) -> str:
    fewest = min((misfits(each, spec, fixed) for each in stored.values()), key=len)
    return " and ".join(fewest)


def _distance(tuned: Tuned, spec: RunSpec, fixed: Set[str]) -> tuple[int, int]:
    """Least for a search that was made under this command's `--set`, and then for the widest."""
    given = {key: value for key, value in spec.all_settings.items() if key.lower() in fixed}
    return len(_unlike(given, tuned.held)), len(tuned.held)


def _applied(tuned: Tuned, spec: RunSpec, strategy: type, fixed: Set[str]) -> RunSpec:
    values = {key: value for key, value in tuned.values.items() if key.lower() not in fixed}
    if not values:
        return spec
    changed = spec.with_values(values, strategy)
    say(printable(f"{spec.scenario} {spec.strategy} is tuned: {spelt(values)}"))
    return changed.model_copy(update={"tuned": tuple(values), "tuning_trials": tuned.budget})


def _unlike(these: Mapping[str, Plain], those: Mapping[str, Plain]) -> dict[str, Plain]:
    return {key: value for key, value in these.items() if (key, value) not in those.items()}
