"""One run's scores as shaded HTML tables. They are most of a large page, so the markup is terse."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape
from matplotlib.colors import to_hex

from fclbench.results.cells import UNDEFINED
from fclbench.results.record import Summary
from fclbench.results.report.mosaic import DARK, SHADES
from fclbench.text import printable

_STEPS = 10
_MOST_CLIENTS = 50


def shades() -> str:
    """The style rules for the cells, in the colours of the heat maps."""
    rules = []
    for step in range(_STEPS + 1):
        ink = "#fff" if step / _STEPS > DARK else "inherit"
        rules.append(f".s{step}{{background:{to_hex(SHADES(step / _STEPS))};color:{ink}}}")
    return "\n".join(rules)


def matrix_table(run: Summary) -> Markup:
    if not run.accuracy_matrix:
        return Markup()
    tasks = [str(task + 1) for task in range(len(run.accuracy_matrix))]
    lines = ((task, run.accuracy_matrix[n][: n + 1]) for n, task in enumerate(tasks))
    return _table("matrix", "Accuracy (%) after each task (down) on each (across)", lines, tasks)


def client_table(run: Summary) -> Markup:
    scores = run.client_accuracy
    if not scores:
        return Markup()
    if len(scores) > _MOST_CLIENTS:
        hint = "<p class=about>{:,} clients: see <code>fclbench leaderboard --by client</code>.</p>"
        return Markup(hint).format(len(scores))
    caption = "Each client's final accuracy (%)"
    if names := run.data.client_names:
        return _table("clients", caption, zip(names, ([each] for each in scores), strict=True))
    starts = range(0, len(scores), _STEPS)
    lines = [(start, scores[start : start + _STEPS]) for start in starts]
    return _table("clients", caption, ((_span(start, len(own)), own) for start, own in lines))


def _span(start: int, count: int) -> str:
    return f"{start}–{start + count - 1}" if count > 1 else str(start)


def _table(
    kind: str,
    caption: str,
    lines: Iterable[tuple[str, Sequence[float | None]]],
    columns: Sequence[str] = (),
) -> Markup:
    rows = [f"<tr><th>{escape(printable(name))}{''.join(map(_cell, own))}" for name, own in lines]
    if columns:
        rows.append("<tr><th>" + "".join(f"<th>{escape(name)}" for name in columns))
    return Markup(f'<table class="heat {kind}"><caption>{caption}</caption>{"".join(rows)}</table>')


def _cell(score: float | None) -> str:
    if score is None:
        return f"<td>{UNDEFINED}"
    return f"<td class=s{round(_STEPS * score)}>{100 * score:.0f}"
