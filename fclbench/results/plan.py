"""The plan of the published leaderboard: its boards, their data, and what makes a row whole."""

import tomllib
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, model_validator

from fclbench.errors import InputError
from fclbench.spec.values import Plain, Spec


class PlannedBoard(Spec):
    name: str = Field(pattern=r"^[\w-]+$")
    """Its folder among the published rows."""
    scenario: str
    settings: dict[str, Plain] = Field(default_factory=dict)
    """Where it departs from the profile, keyed as for `--set`."""
    fingerprint: str
    """Of the whole data. No run on other data is published."""
    label: str
    """What that data is. It follows the data's name in every heading."""
    needs_data_dir: bool = False
    """Whether a download is known to give other data."""
    more_strategies: tuple[str, ...] = ()


class Plan(Spec):
    profile: str
    trials: int = Field(ge=1)
    seeds: tuple[int, ...] = Field(min_length=1)
    strategies: tuple[str, ...]
    """Those on every board."""
    boards: tuple[PlannedBoard, ...]

    def strategies_of(self, board: PlannedBoard) -> list[str]:
        return list(dict.fromkeys(self.strategies + board.more_strategies))

    @model_validator(mode="after")
    def _names_each_board_once(self) -> Self:
        if len({board.name for board in self.boards}) < len(self.boards):
            raise ValueError("two boards have one name")
        return self


def read_plan(path: Path) -> Plan:
    try:
        return Plan.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))
    except (OSError, tomllib.TOMLDecodeError) as error:
        cause = str(error)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc'])) or 'boards'}: {first['msg']}"
    raise InputError(f"Cannot read {path}: {cause}. Mend it, or install fclbench again.")
