"""How a row is told from the others: by colour, and by a marker for those who cannot see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
MARKERS = tuple(marker for _, marker in (*_PALETTE, _GREY))


@dataclass(frozen=True)
class Look:
    number: int
    """The row's place on its board, by which the page finds its marks."""
    label: str
    colour: str
    marker: str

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
        return self.paint | {"marker": self.marker, "linewidth": 1.4 if self.is_coloured else 0.7}


def looks(rows: Sequence[tuple[str, str]]) -> list[Look]:
    """A look for each label and strategy, which come best first. Beyond eight, they are grey.

    A core strategy has the same look on every board, where its best row is among the eight.
    """
    leaders = [strategy for _, strategy in rows[: len(_PALETTE)]]
    reserved = zip(CORE, _PALETTE, strict=False)
    styles = {leaders.index(name): style for name, style in reserved if name in leaders}
    spare = (style for style in reversed(_PALETTE) if style not in styles.values())
    # In the order of their names, so that the same rows in another order keep their looks.
    for number in sorted(range(len(leaders)), key=rows.__getitem__):
        styles[number] = styles.get(number) or next(spare)
    return [
        Look(number, printable(label), *styles.get(number, _GREY))
        for number, (label, _) in enumerate(rows)
    ]
