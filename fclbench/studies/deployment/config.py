"""What Flower's `--run-config` tells the server, and its `--node-config` a site."""

from pathlib import Path

from pydantic import Field

from fclbench.spec.values import Real, Spec, Whole


class RunConfig(Spec):
    out: str = "results"
    """Where the record and the model go, on the SuperLink's machine."""
    seed: Whole = Field(default=0, ge=0, lt=2**63)
    """It draws the first weights and the order of the batches."""
    device: str = "auto"
    """The server's own."""
    timeout: Real = Field(default=3_600.0, gt=0)
    """The seconds that a site has for an answer."""
    patience: Real = Field(default=300.0, ge=0)
    """The seconds to wait for a site that is gone, at a task's end or if no other answers."""


class NodeConfig(Spec):
    data: Path
    """A folder of images, a manifest, or a scenario file whose `[data]` is the site's."""
    out: Path = Path("results")
    """Where the site keeps its state, and in the end its model."""
    device: str = "auto"
