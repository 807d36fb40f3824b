"""Calls as Flower's messages: in its simulation on this machine, or between real sites."""

import os

from fclbench.extras import require_extra

require_extra("flower")
# Flower reads these when it is imported.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
)
