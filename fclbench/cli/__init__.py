"""The command line: one thin file per command. Each imports what is slow only when it runs."""

import io
import sys

import typer.core

from fclbench.cli.check import check
from fclbench.cli.compare import compare
from fclbench.cli.deploy import deploy
from fclbench.cli.export import export
from fclbench.cli.leaderboard import leaderboard
from fclbench.cli.listing import list_all
from fclbench.cli.new import new
from fclbench.cli.predict import predict
from fclbench.cli.report import report
from fclbench.cli.reproduce import reproduce
from fclbench.cli.run import run
from fclbench.cli.show import show
from fclbench.cli.sweep import sweep
from fclbench.cli.tune import tune
from fclbench.errors import InputError

# Typer 0.20, to which flwr holds it, would print plain help's "[required]" with rich's backslash.
typer.core.HAS_RICH = False

app = typer.Typer(
    help="A benchmark suite for federated continual learning.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run)
app.command()(tune)
app.command()(sweep)
app.command()(reproduce)
app.command("list")(list_all)
app.command()(show)
app.command()(leaderboard)
app.command()(report)
app.command()(compare)
app.command()(predict)
app.command()(export)
app.command()(deploy)
app.command()(new)
app.command()(check)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every locale has ± or accents.
    try:
        app(prog_name="fclbench")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
