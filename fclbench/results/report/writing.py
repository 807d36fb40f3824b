"""From folders of records to the page and the figure files."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

from fclbench.errors import InputError
from fclbench.files import atomically, require_writable
from fclbench.results.board import boards
from fclbench.results.published import Choice, find_runs
from fclbench.results.record import Record
from fclbench.results.report.chart import Chart, save
from fclbench.results.report.page import page
from fclbench.results.report.sheets import sheets
from fclbench.results.report.sweep_charts import sweep_charts
from fclbench.results.rows import grouped
from fclbench.results.store import Folder, Folders
from fclbench.results.sweeps import Sweep, sweeps
from fclbench.terminal import say

# A board's figures take about a second to draw, and a sweep can leave hundreds of boards.
MOST_BOARDS, MOST_SWEEPS = 8, 12


def report(
    *folders: Folders,
    html: Folder | None = None,
    figures: Folder | None = None,
    all_figures: bool = False,
    no_raw_images: bool = False,
    published: Choice = True,
) -> list[Path]:
    """Report on all records under the folders (by default `results`), and return what was written.

    `html` names the page, and `figures` a folder for the same figures as PDF and PNG. Only the
    first few boards and sweeps get figures, unless `all_figures` is set. `no_raw_images` leaves out
    every row that is not known to keep none. `published` is as for `leaderboard`.
    """
    file, folder = (None if each is None else Path(each).expanduser() for each in (html, figures))
    records, beside = find_runs(Record, folders, published)
    _require_targets(file, folder)
    shown = sheets(boards(records, no_raw_images, beside), None if all_figures else MOST_BOARDS)
    found = sweeps(_not_all_left_out(records, no_raw_images), no_raw_images)
    swept = sweep_charts(_chosen(found, None if all_figures else MOST_SWEEPS))
    undrawn_boards, undrawn_sweeps = sum(not s.groups for s in shown), len(found) - len(swept)
    if undrawn_boards or undrawn_sweeps:
        say(
            f"Boards without figures: {undrawn_boards:,}. Sweeps without: {undrawn_sweeps:,}. "
            "Pass --all-figures to draw them too."
        )
    written = []
    if file:
        with atomically(file) as draft:
            draft.write_text(page(shown, swept, undrawn_sweeps), encoding="utf-8")
        written.append(file)
    if folder:
        for sheet in shown:
            charts = (chart for group in sheet.groups for chart in group.charts)
            written += _save_all(charts, folder / sheet.name)
        written += _save_all(swept, folder)
    return written


def write_sweep_figures(sweeps: Sequence[Sweep], folder: Path) -> list[Path]:
    """Write each sweep's figure as PDF and PNG, and return the files."""
    return _save_all(sweep_charts(sweeps), folder)


def _require_targets(file: Path | None, folder: Path | None) -> None:
    if not (file or folder):
        raise InputError("There is nothing to write. Pass --html FILE, --figures DIR or both.")
    if file and (file.is_dir() or file == folder):
        raise InputError(f"{file} is a folder. Name a file, as in --html {file / 'report.html'}.")
    if file:
        require_writable(file.parent, "Give --html a file in another folder.")
    if folder:
        require_writable(folder, "Give --figures another folder.")


def _not_all_left_out(records: list[Record], no_raw_images: bool) -> list[Record]:
    """Published rows can fill a page on which none of a user's own may stand."""
    return [] if no_raw_images and all(r.keeps_images is not False for r in records) else records


def _chosen(found: Sequence[Sweep], most: int | None) -> list[Sweep]:
    """The keys take turns, so that one key's many sweeps do not crowd out another's."""
    by_key = grouped(found, lambda sweep: (sweep.scenario, sweep.key))
    in_turns = [id(sweep) for turn in zip_longest(*by_key) for sweep in turn if sweep]
    kept = set(in_turns[:most])
    return [sweep for sweep in found if id(sweep) in kept]


def _save_all(charts: Iterable[Chart], folder: Path) -> list[Path]:
    return [path for chart in charts for path in save(chart, folder / chart.name)]
