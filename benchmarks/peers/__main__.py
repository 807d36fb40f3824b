"""Compare fclbench's speed with its peers', and print a Markdown table.

It needs Linux and an idle machine, and takes 15 to 30 minutes a repeat on two cores. The exit code
is 1 if a row fails or misses its target.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from benchmarks.peers.comparisons import Pair
from benchmarks.peers.environment import Environment
from benchmarks.peers.processes import CannotMeasureError
from benchmarks.peers.report import caption, table, verdict
from benchmarks.peers.rig import Rig
from benchmarks.peers.rows import ROWS
from fclbench import InputError

FEWEST_IMAGES = 10


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--data-dir", type=Path, required=True, help="holds the whole CIFAR sets and WikiArt")
    add(
        "--rows",
        type=lambda text: text.split(","),
        default=list(ROWS),
        help=f"some of: {', '.join(ROWS)}",
    )
    add("--repeats", type=int, default=1, help="how often to go through the rows")
    add("--max-train", type=int, help="cuts the work to this many images a task, for a trial")
    add(
        "--env",
        type=Path,
        default=user_cache_path("fclbench") / "peers",
        help="where the peers are installed, on first use (default: %(default)s)",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}. Choose from: {', '.join(ROWS)}.")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1.")
    if options.max_train is not None and options.max_train < FEWEST_IMAGES:
        parser.error(f"--max-train must be at least {FEWEST_IMAGES}.")
    if options.env.resolve() == Path(sys.prefix).resolve():
        parser.error("--env must not be the project's own environment.")
    return options


def measure(rig: Rig, names: Sequence[str], repeats: int) -> dict[str, list[Pair]]:
    """Each repeat goes through all rows, so a machine that drifts slows both sides alike."""
    results: dict[str, list[Pair]] = {name: [] for name in names}
    for _ in range(repeats):
        rig.forget()
        for name, pairs in results.items():
            row, started = ROWS[name], time.perf_counter()
            try:
                pairs.append(row.measure(rig))
                news = f"{row.ratio(pairs[-1]):.2f}, in {time.perf_counter() - started:.0f} s"
            except CannotMeasureError as error:
                news = str(error)
            print(f"{name}: {news}", file=sys.stderr)
    return results


def main() -> int:
    options = parse_options()
    peers = Environment(options.env.resolve())
    with TemporaryDirectory() as scratch:
        rig = Rig(options.data_dir.resolve(), peers, Path(scratch), options.max_train)
        try:
            peers.install()
            results = measure(rig, options.rows, options.repeats)
        except (CannotMeasureError, InputError) as error:
            print(error, file=sys.stderr)
            return 2
    print(table(results), end="\n\n")
    print(caption(rig.cores, options.repeats, options.max_train, peers.versions()))
    return int(any(verdict(ROWS[name], pairs) != "yes" for name, pairs in results.items()))


if __name__ == "__main__":
    sys.exit(main())
