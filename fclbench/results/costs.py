"""Which rows' energy and time may be compared."""

from collections.abc import Iterable, Sequence
from statistics import mode
from typing import NamedTuple

from fclbench.results.record import Energy, Summary
from fclbench.results.rows import Row
from fclbench.spec.catalogue import CORE

BASELINE = CORE[0]


class Terms(NamedTuple):
    """What two runs must have in common for their energy and time to be compared."""

    hardware: str
    device: str
    # "measured" and "shared" read one meter, and which a run gets is an accident of scheduling.
    metered: bool
    joules_per_cpu_second: float | None


def withhold_unlike_costs(rows: Sequence[Row]) -> None:
    """Keep the costs of the rows on the commonest terms, and give each other row the reason.

    Published rows have no say in that beside a user's, who would never see their own costs.
    """
    candidates: list[tuple[Row, Terms]] = []
    # Newest first, because `mode` settles a tie for the first that it meets.
    for row in sorted(rows, key=lambda row: max(run.finished for run in row.runs), reverse=True):
        terms = {_terms(run) for run in row.complete}
        if any(energy.disturbed for energy in readings([row])):
            row.withheld = "another program used the metered device, or a run changed machines"
        elif len(terms) > 1:
            row.withheld = "the seeds differ in hardware or energy source"
        elif None in terms:
            row.withheld = "the hardware was not recorded"
        else:
            candidates.extend((row, only) for only in terms if only)
    if candidates:
        _relate_to_baseline([(row, terms) for row, terms in candidates if row.is_published])
        users = [terms for row, terms in candidates if not row.is_published]
        usual = mode(users or [terms for _, terms in candidates])
        for row, own in candidates:
            row.withheld = _contrast(own, usual)


def readings(rows: Iterable[Row]) -> list[Energy]:
    return [run.energy for row in rows for run in row.complete if run.energy]


def energy_source(rows: Iterable[Row]) -> str | None:
    """Every source behind the rows' energy, such as "measured and shared"."""
    return " and ".join(sorted({energy.source for energy in readings(rows)})) or None


def hardware(rows: Iterable[Row]) -> str | None:
    return " and ".join(sorted({energy.hardware for energy in readings(rows)})) or None


def _relate_to_baseline(rows: list[tuple[Row, Terms]]) -> None:
    units = {terms: row.estimate("kwh").mean for row, terms in rows if row.strategy == BASELINE}
    for row, terms in rows:
        if (unit := units.get(terms)) and (kwh := row.estimate("kwh").mean) is not None:
            row.relative_kwh = kwh / unit


def _terms(run: Summary) -> Terms | None:
    if run.energy is None:
        return None
    return Terms(
        hardware=run.energy.hardware,
        device=run.environment.device.partition(":")[0],
        metered=run.energy.source != "modelled",
        joules_per_cpu_second=run.energy.joules_per_cpu_second,
    )


def _contrast(own: Terms, usual: Terms) -> str | None:
    if own == usual:
        return None
    if (own.hardware, own.device) != (usual.hardware, usual.device):
        return f"run on other hardware ({own.hardware}, {own.device})"
    if own.metered != usual.metered:
        return "metered, not modelled" if own.metered else "modelled, not metered"
    return "modelled with another constant"
