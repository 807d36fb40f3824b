"""`fclbench check`"""

from typing import Annotated

import typer

from fclbench.cli.options import Assignments, parse_assignments


def check(
    strategy: Annotated[str, typer.Argument(metavar="NAME|FILE.py", help="The strategy to test.")],
    assignments: Assignments = None,
) -> None:
    """Test that a strategy's results can be trusted."""
    from fclbench.studies.conformance.check import check as check_strategy

    verdict = check_strategy(strategy, parse_assignments(assignments))
    print(verdict)
    if not verdict:
        raise typer.Exit(1)
