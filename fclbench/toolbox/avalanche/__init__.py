"""Avalanche's plugins as strategies. Avalanche is slow to import, so nothing else imports this."""

import os
import warnings

from fclbench.extras import require_extra

require_extra("avalanche")
os.environ["WANDB_MODE"] = "disabled"  # Avalanche imports wandb.
warnings.filterwarnings("ignore", "no QP solver found")  # Only GEM needs one, and then says so.

from avalanche.training import plugins  # noqa: E402

from fclbench.toolbox.avalanche.strategy import AvalancheStrategy  # noqa: E402

__all__ = ["AvalancheStrategy", "plugins"]
