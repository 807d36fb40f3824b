"""Giving a run the values that were tuned for it, and no others."""

from collections.abc import Mapping, Set
from pathlib import Path

from fclbench.errors import InputError
from fclbench.results.differences import spelt
from fclbench.spec.run import RunSpec
from fclbench.spec.settings import ADDED_LATER
from fclbench.spec.values import Plain
from fclbench.studies.tuning.store import Tuned, protocol, read_tuned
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
    misfits = {path: _misfits(tuned, spec, fixed) for path, tuned in stored.items()}
    fitting = [path for path in stored if not misfits[path]]
    if not fitting:
        cause = f"{out} has no values for it"
        if stored:
            nearest = min(misfits.values(), key=len)
            cause = f"its values were tuned {' and '.join(nearest)}"
        problem = printable(f"{name} is not tuned: {cause}. Run `fclbench tune` with these options")
        if wanted:
            raise InputError(f"{problem}, or leave out --tuned.")
        if stored:
            say(f"{problem}.")
        return spec
    if wanted is None and spec.profile.lower() == _PAPERS_OWN_VALUES:
        say(printable(f"{name} keeps the paper's values. --tuned would use the tuned ones."))
        return spec
    path = min(fitting, key=lambda path: _distance(stored[path], spec, fixed))
    try:
        return _applied(stored[path], spec, strategy, fixed)
    except InputError as error:
        raise InputError(f"In {path}: {error} Delete the file, or tune again.") from None


def _misfits(tuned: Tuned, spec: RunSpec, fixed: Set[str]) -> list[str]:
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
