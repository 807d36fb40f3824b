"""Options that several commands take."""

from typing import Annotated

import typer

from fclbench.errors import InputError

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting. `show` lists them."),
]


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments or []:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"Cannot read --set {assignment!r}. Write it as in --set rounds=10.")
        if values.setdefault(key.lower(), value) != value:
            raise InputError(f"{key} is set twice. Keep one of the two.")
    return values
