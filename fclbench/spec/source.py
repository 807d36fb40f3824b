"""The `[data]` table of a scenario file: where the images are, and which columns to read."""

from typing import Self

from pydantic import Field, StrictInt, model_validator

from fclbench.spec.values import Spec


class Source(Spec):
    hub: str | None = Field(default=None, pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    """A data set on the Hugging Face hub, as `owner/name`."""
    function: str | None = Field(default=None, pattern=r"^\w+(\.\w+)*:\w+$")
    """A `module:function` that returns the columns as arrays."""

    image: str = "image"
    label: str = "label"
    task: str | None = None
    """Without a task column, the classes are split into `tasks` groups in index order."""
    order: tuple[StrictInt | str, ...] | None = Field(default=None, min_length=1)
    """The values of the task column to use, in this order, by name or by index."""
    exclude: tuple[StrictInt | str, ...] = ()
    """Labels to leave out, by name or by index."""
    test_split: str | None = None
    """The hub split that holds the test images. Without one, 20% is held out."""
    subset: str | None = None
    """The folder of a hub data set to read, where it has several."""
    revision: str | None = None
    """The commit, tag or branch to download. Without one, the newest at the first download."""

    @property
    def label_columns(self) -> list[str]:
        """The columns to read besides the images."""
        return [title for title in dict.fromkeys([self.label, self.task]) if title is not None]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.hub is None) == (self.function is None):
            raise ValueError("[data] needs exactly one of `hub` and `function`.")
        if self.order is not None and self.task is None:
            raise ValueError("data.order needs data.task, the column whose values it lists.")
        for key in ("test_split", "subset", "revision"):
            if self.hub is None and getattr(self, key) is not None:
                raise ValueError(f"data.{key} applies only to data.hub.")
        if self.test_split == "train":
            raise ValueError("data.test_split cannot be the split that is trained on.")
        return self
