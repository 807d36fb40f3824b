"""Avalanche's plugins as strategies. Avalanche is slow to import, so nothing else imports this."""

import os
import shlex
import warnings
from importlib.util import find_spec
from pathlib import Path

from fclbench.errors import InputError


def _install_command() -> str:
    project = Path(__file__).parents[3]
    if (project / "pyproject.toml").is_file():
        return f"`pip install --editable {shlex.quote(f'{project}[avalanche]')}`"
    return "`pip install '.[avalanche]'` in the folder of fclbench's source"


if find_spec("avalanche") is None:
    raise InputError(f"Avalanche is not installed. Run {_install_command()}.")

os.environ["WANDB_MODE"] = "disabled"  # Avalanche imports wandb.
warnings.filterwarnings("ignore", "no QP solver found")  # Only GEM needs one, and then says so.

from avalanche.training import plugins  # noqa: E402

from fclbench.toolbox.avalanche.strategy import AvalancheStrategy  # noqa: E402

__all__ = ["AvalancheStrategy", "plugins"]
