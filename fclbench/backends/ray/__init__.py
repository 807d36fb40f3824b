"""The executor for a Ray cluster with no shared disk. Only `cluster` imports Ray.

The command's own process is the driver. It keeps a `Link` to one `Node` on each machine.
"""
