"""The HTML page: one file, which may load nothing."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fclbench.results.differences import spelt
from fclbench.results.report.chart import Chart, as_svg, marker_outline
from fclbench.results.report.command import command, needed_files
from fclbench.results.report.looks import MARKERS
from fclbench.results.report.run_tables import client_table, matrix_table, shades
from fclbench.results.report.sheets import Sheet
from fclbench.results.rows import choices
from fclbench.results.tables import across_scenarios
from fclbench.text import printable


def page(sheets: Sequence[Sheet], sweeps: Sequence[Chart], undrawn_sweeps: int) -> str:
    script, style = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.js", "page.css")
    )
    return (
        _environment()
        .get_template("page.html.jinja")
        .render(
            policy=_policy(script),
            style=Markup(style + shades()),
            script=Markup(script),
            outlines={marker: marker_outline(marker) for marker in MARKERS},
            sheets=sheets,
            standings=next(across_scenarios([sheet.board for sheet in sheets]), None),
            sweeps=sweeps,
            undrawn_sweeps=undrawn_sweeps,
        )
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "choices": choices,
        "client_table": client_table,
        "command": command,
        "matrix_table": matrix_table,
        "needed_files": needed_files,
        "ord": ord,
        "printable": printable,
        "spelt": spelt,
        "svg": lambda chart, salt: Markup(as_svg(chart, salt)),
    }
    return environment


def _policy(script: str) -> str:
    """The browser runs this one script and fetches nothing, whatever a name holds."""
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
