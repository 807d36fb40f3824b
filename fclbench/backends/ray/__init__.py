"""The executor for a Ray cluster with no shared disk. Only `cluster` imports Ray.

The command's own process is the driver. It keeps a `Link` to one `Node` on each machine.
"""

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # With this, Ray listens on loopback unless it is given an address, on any system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
"""The switches that keep Ray to itself, in Flower's simulation too."""
