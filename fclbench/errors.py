"""The errors that fclbench raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches

from fclbench.text import printable


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, and the command exits with 2."""


class StrategyError(Exception):
    """A strategy broke a rule of the API. The message says how to mend it."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest valid one."""
    spellings = {choice.casefold(): choice for choice in known}
    nearest = get_close_matches(name.casefold(), spellings, n=1)
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    choices = f" Choose from: {', '.join(spellings.values())}." if spellings else ""
    return InputError(printable(f"Unknown {kind} {name!r}.{hint}{choices}"))


def match(kind: str, name: str, known: Iterable[str]) -> str:
    """The one of `known` that `name` spells, in any letter case."""
    choices = list(known)
    if name in choices:
        return name
    for choice in choices:
        if choice.casefold() == name.strip().casefold():
            return choice
    raise unknown(kind, name, choices)
