"""How a row is told from the others: by colour, and by a marker for those who cannot see it."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

from fclbench.results.costs import BASELINE
from fclbench.spec.catalogue import CORE
from fclbench.text import printable

# Okabe and Ito's colours, with an indigo for their yellow, which is lost on white.
_PALETTE = (
    ("#3a3a3a", "o"),
    ("#56b4e9", "s"),
    ("#0072b2", "^"),
    ("#cc79a7", "D"),
    ("#e69f00", "v"),
    ("#009e73", "P"),
    ("#d55e00", "X"),
    ("#332288", "<"),
)
_GREY = ("#b4bac2", ".")
_FOR_REFERENCES = (("#882255", "*"), ("#8a7b2d", "d"))
MARKERS = tuple(marker for _, marker in (*_PALETTE, _GREY, *_FOR_REFERENCES))


@dataclass(frozen=True)
class Look:
    number: int
    """The row's place on its board, by which the page finds its marks."""
    label: str
    colour: str
    marker: str
    is_reference: bool = False

    @property
    def is_coloured(self) -> bool:
        return (self.colour, self.marker) != _GREY

    @property
    def paint(self) -> dict[str, Any]:
        """Keywords for any artist of this row. The better rows lie on top."""
        return {
            "color": self.colour,
            "gid": f"row-{self.number}",
            "zorder": 2 + 1 / (1 + self.number),
        }

    @property
    def marks(self) -> dict[str, Any]:
        """Keywords for a line with markers."""
        return self.paint | {
            "marker": self.marker,
            "linewidth": 1.4 if self.is_coloured else 0.7,
            "linestyle": ":" if self.is_reference else "-",
        }


def looks(rows: Sequence[tuple[str, str]], references: Container[str] = ()) -> list[Look]:
    """A look for each label and strategy, which come best first. Beyond eight, they are grey.

    The baseline is always among the eight, and a core strategy that is has the same look on every
    board. Those named in `references` are dotted, and two have colours besides the eight.
    """
    yardsticks = [number for number, (_, name) in enumerate(rows) if name in references]
    contestants = [number for number in range(len(rows)) if number not in yardsticks]
    baseline = [number for number in contestants if rows[number][1] == BASELINE][:1]
    leaders = list(dict.fromkeys(baseline + contestants))[: len(_PALETTE)]
    best_rows = {rows[number][1]: number for number in reversed(leaders)}
    reserved = zip(CORE, _PALETTE, strict=False)
    styles = {best_rows[name]: style for name, style in reserved if name in best_rows}
    spare = (style for style in reversed(_PALETTE) if style not in styles.values())
    # In the order of their names, so that the same rows in another order keep their looks.
    for number in sorted(leaders, key=rows.__getitem__):
        styles[number] = styles.get(number) or next(spare)
    styles.update(zip(sorted(yardsticks, key=rows.__getitem__), _FOR_REFERENCES, strict=False))
    return [
        Look(number, printable(label), *styles.get(number, _GREY), number in yardsticks)
        for number, (label, _) in enumerate(rows)
    ]
