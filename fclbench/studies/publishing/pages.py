"""All that is made from the published rows: tables, commands, the figure and the report."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fclbench.files import atomically
from fclbench.results.board import Board, boards
from fclbench.results.captions import PERSONAL_MARK, heading
from fclbench.results.cells import PERCENT, Column, label_of
from fclbench.results.costs import hardware
from fclbench.results.published import Publication, PublishedBoard
from fclbench.results.record import Record
from fclbench.results.report.chart import as_svg_file
from fclbench.results.report.command import command
from fclbench.results.report.gallery import board_looks
from fclbench.results.report.page import page
from fclbench.results.report.sheets import sheets
from fclbench.results.report.tradeoffs import tradeoff_charts
from fclbench.results.rows import Row, grouped
from fclbench.results.tables import grid, render
from fclbench.text import for_markdown

START, END = "<!-- leaderboard: start -->", "<!-- leaderboard: end -->"
FIGURE, REPORT = "accuracy-energy.svg", "report.html"

_BLOCK = re.compile(f"{START}.*?{END}", re.DOTALL)
_SHORT_HASH = 16
_TO_COME = "to come"


def write_pages(publication: Publication) -> None:
    shown = _shown(publication.boards(Record))
    drawn = {
        publication.folder / FIGURE: _figure(shown),
        publication.folder / REPORT: page(sheets([*shown.values()], None), [], 0)
        if shown
        else None,
    }
    for path, text in (drawn | filled_pages(publication)).items():
        if text is None:
            path.unlink(missing_ok=True)
        else:
            with atomically(path) as draft:
                draft.write_text(text, encoding="utf-8")


def filled_pages(publication: Publication) -> dict[Path, str]:
    """Each page that has the two markers, with what belongs between them."""
    folder, published = publication.folder, publication.boards()
    shown = _shown(published)
    blocks = {
        folder / "README.md": _tables(published, shown),
        folder / "commands.md": _commands(published, shown),
        folder.parent / "README.md": _overview(publication, published, shown),
    }
    pages = {}
    for path, parts in blocks.items():
        if path.is_file() and len(around := _BLOCK.split(path.read_text("utf-8"), maxsplit=1)) > 1:
            pages[path] = "\n\n".join([START, *parts, END]).join(around)
    return pages


def _shown(published: Sequence[PublishedBoard]) -> dict[str, Board]:
    """The boards that have rows, by name and in the plan's order."""
    made = boards([], published=published)
    by_name = {board.published.planned.name: board for board in made if board.published}
    return {each.planned.name: by_name[each.planned.name] for each in published if each.runs}


def _tables(published: Sequence[PublishedBoard], shown: dict[str, Board]) -> Iterator[str]:
    if shown:
        yield f"[The report]({REPORT}) has curves, costs and every run. Download it to view it."
        yield render([*shown.values()], format="markdown")
    if waiting := [board for board in published if not board.runs]:
        yield "### No row yet"
        yield "\n".join(
            for_markdown(f"- {board.planned.name}: {', '.join(board.missing)}") for board in waiting
        )


def _commands(published: Sequence[PublishedBoard], shown: dict[str, Board]) -> Iterator[str]:
    for planned in (board.planned for board in published if board.runs):
        board = shown[planned.name]
        yield f"## {planned.name}"
        needs = " Point `FCLBENCH_DATA` to it first." * planned.needs_data_dir
        yield f"{for_markdown(heading(board)[1])}.{needs}"
        for row in sorted(board.rows, key=lambda row: row.strategy):
            yield "\n".join(["```text", command(row), *_expectations(row), "```"])


def _expectations(row: Row) -> Iterator[str]:
    versions = " and ".join(sorted({run.environment.torch for run in row.runs}))
    yield f"# torch {versions}" + (f", on {where}" if (where := hardware([row])) else "")
    for run in row.runs:
        model = run.model_sha256 and f"model_sha256 {run.model_sha256[:_SHORT_HASH]}"
        yield f"# seed {run.seed}: {model or run.status}"


def _overview(
    publication: Publication, published: Sequence[PublishedBoard], shown: dict[str, Board]
) -> Iterator[str]:
    """For the front page: the accuracy of the strategies that are on every board."""
    plan, link = publication.plan, publication.folder.name
    if shown:
        rows = {name: {r.strategy: r for r in board.rows} for name, board in shown.items()}
        in_first_boards_order = dict.fromkeys(name for own in rows.values() for name in own)
        done = [name for name in in_first_boards_order if name in plan.strategies]
        columns = [
            Column(name, [_accuracy(own.get(strategy)) for strategy in done])
            for name, own in rows.items()
        ]
        labels = [next(_label(own[name]) for own in rows.values() if name in own) for name in done]
        yield grid([Column("strategy", labels, align="left"), *columns], for_markdown, "pipe")
        alike = grouped(shown, lambda name: shown[name].data_label)
        data = "; ".join(f"{shown[names[0]].data_label} ({', '.join(names)})" for names in alike)
        is_personal = any(PERSONAL_MARK in label for label in labels)
        yield for_markdown(
            f"Accuracy in %, mean ± standard deviation over {len(plan.seeds)} seeds, "
            f"at the profile {plan.profile}, after {plan.trials} tuning trials each. "
            + f"{PERSONAL_MARK} marks personal models. " * is_personal
            + f"Data: {data}."
        )
    missing = sum(len(board.missing) for board in published)
    total = sum(len(plan.strategies_of(board)) for board in plan.boards)
    partial = f"**Planned rows still missing: {missing} of {total}.** " * bool(missing)
    yield f"{partial}[The leaderboard]({link}/README.md) has every row, with ranks and costs."
    if _with_energy(shown):
        yield f"![Accuracy against energy]({link}/{FIGURE})"


def _label(row: Row) -> str:
    return row.strategy + PERSONAL_MARK * row.personal + " (reference)" * row.is_reference


def _accuracy(row: Row | None) -> str:
    if row is None:
        return _TO_COME
    _, *lost_seeds = label_of(row).splitlines()
    return " ".join([PERCENT.written(row.estimate("accuracy")), *lost_seeds])


def _with_energy(shown: dict[str, Board]) -> Board | None:
    """The first board that has something to draw."""
    drawable = (b for b in shown.values() if any(row.estimate("kwh").mean for row in b.rows))
    return next(drawable, None)


def _figure(shown: dict[str, Board]) -> str | None:
    if (board := _with_energy(shown)) is None:
        return None
    charts = {chart.name: chart for chart in tradeoff_charts(board, board_looks(board))}
    return as_svg_file(charts[Path(FIGURE).stem], _subtitle(board))


def _subtitle(board: Board) -> str:
    title, _, energy, *_ = heading(board)
    partial = board.published and board.published.missing and f"; {board.published.progress}"
    lines = [
        f"{title}{partial or ''}",
        f"Data: {board.data_label}. {energy}",
        "Whiskers are one standard deviation, and rings mark the Pareto front.",
    ]
    return "\n".join(lines)
