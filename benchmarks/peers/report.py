"""The results as Markdown."""

import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

import psutil
from tabulate import tabulate

from benchmarks.peers.comparisons import Pair, Side
from benchmarks.peers.rows import ROWS
from benchmarks.peers.targets import Row

HEADERS = (
    "row",
    "work",
    "against",
    "cost",
    "images",
    "accuracy %",
    "peak GB",
    "ratio",
    "target",
    "met",
)


def verdict(row: Row, repeats: Sequence[Pair]) -> str:
    """Whether the target is met, unless the row failed or its sides do not compare."""
    if not repeats:
        return "failed"
    flaw = next(filter(None, map(row.flaw, repeats)), None)
    return flaw or ("yes" if row.is_met(median(map(row.ratio, repeats))) else "no")


def table(results: Mapping[str, Sequence[Pair]]) -> str:
    lines = []
    for name, repeats in results.items():
        row = ROWS[name]
        figures = _figures(row, repeats) if repeats else [""] * 5
        lines.append(
            [f"`{name}`", row.work, row.against, *figures, row.goal(), verdict(row, repeats)]
        )
    return tabulate(lines, HEADERS, "github", disable_numparse=True)


def caption(cores: int, repeats: int, max_train: int | None, versions: Mapping[str, str]) -> str:
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    cut = f" The work was cut down with --max-train {max_train}." if max_train else ""
    return (
        f"Cells give fclbench / the other side, per run, as medians of {repeats}.{cut}\n"
        f"{_processor()}, {cores} cores, {psutil.virtual_memory().total / 1e9:.0f} GB. "
        f"Python {platform.python_version()}, {software}."
    )


def _figures(row: Row, repeats: Sequence[Pair]) -> list[str]:
    ours, theirs = (_cells(sides, row.unit) for sides in zip(*repeats, strict=True))
    ratios = [row.ratio(pair) for pair in repeats]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    both = [" / ".join(filter(None, cells)) for cells in zip(ours, theirs, strict=True)]
    return [*both, f"{median(ratios):.2f}{spread}"]


def _cells(repeats: Sequence[Side], unit: str) -> list[str]:
    accuracies = [side.accuracy for side in repeats if side.accuracy is not None]
    return [
        f"{median(side.cost for side in repeats):.1f} {unit}",
        f"{median(side.images for side in repeats):,.0f}",
        f"{100 * median(accuracies):.1f}" if accuracies else "",
        f"{median(side.peak_bytes for side in repeats) / 1e9:.2f}",
    ]


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
