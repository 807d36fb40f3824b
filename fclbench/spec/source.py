"""The `[data]` table of a scenario file: where the images are, and which columns to read."""

from typing import Self

from pydantic import model_validator

from fclbench.spec.values import Spec


class Source(Spec):
    hub: str | None = None
    """A data set on the Hugging Face hub, as `owner/name`."""
    function: str | None = None
    """A `module:function` that returns the columns as arrays."""

    image: str = "image"
    label: str = "label"
    task: str | None = None
    """Without a task column, the classes are split into `tasks` groups in index order."""
    order: tuple[int | str, ...] | None = None
    """The values of the task column to use, in this order, by name or by index."""
    exclude: tuple[int | str, ...] = ()
    """Labels to leave out, by name or by index."""
    test_split: str | None = None
    """The hub split that holds the test images. Without one, 20% is held out."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.hub is None) == (self.function is None):
            raise ValueError("[data] needs exactly one of `hub` and `function`.")
        if self.order is not None and self.task is None:
            raise ValueError("data.order needs data.task, the column whose values it lists.")
        return self
