"""The `[data]` table of a scenario file: where the images are, and which columns to read."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, InstanceOf, StrictInt, model_validator

from fclbench.spec.values import Spec

PATH_KEYS = frozenset({"folder", "manifest", "image_folder"})
FORWARD_SLASHES = "TOML reads a backslash as an escape. Write paths with forward slashes"
_KINDS = ("manifest", "folder", "hub", "function")
_COLUMN_KEYS = ("image", "label", "task", "client", "split", "group")
_ONLY_FOR = {
    "hub": ("subset", "revision"),
    "manifest": ("image_folder", "sheet", "encoding"),
}


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError('write the name of an encoding, such as "cp1251"') from None
    return name


class Source(Spec):
    manifest: Path | None = None
    """A table with a row for each image file: CSV, TSV, XLSX or Parquet."""
    folder: Path | None = None
    """A folder with a subfolder of images for each class."""
    hub: str | None = Field(default=None, pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    """A data set on the Hugging Face hub, as `owner/name`."""
    function: str | None = Field(default=None, pattern=r"^\w+(\.\w+)*:\w+$")
    """A `module:function` that returns the columns as arrays."""

    image: str = "image"
    label: str = "label"
    task: str | None = None
    """Without a task column, the classes are split into `tasks` groups in index order."""
    client: str | None = None
    """Real clients, in place of the Dirichlet draw."""
    split: str | None = None
    """The column that says `train` or `test`."""
    group: str | None = None
    """Images of one group stay on one side of every split that is drawn."""
    order: tuple[StrictInt | str, ...] | None = Field(default=None, min_length=1)
    """The values of the task column to use, in this order, by name or by index."""
    exclude: tuple[StrictInt | str, ...] = ()
    """Labels to leave out, by name or by index."""
    test_split: str | None = None
    """The split that holds the test images. Where a source has none, 20% is held out."""

    subset: str | None = None
    """The folder of a hub data set to read, where it has several."""
    revision: str | None = None
    """The commit, tag or branch to download. Without one, the newest at the first download."""
    image_folder: Path | None = None
    """The folder at which a manifest's paths start. Without one, it is searched for."""
    sheet: str | None = None
    """The sheet of a workbook to read, where several have the columns."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """The code page of a manifest that is neither Unicode nor Western European."""

    @property
    def label_columns(self) -> list[str]:
        """The columns to read besides the images."""
        titles = [self.label, self.task, self.client, self.split, self.group]
        return [title for title in dict.fromkeys(titles) if title is not None]

    @property
    def is_local(self) -> bool:
        """Whether the data is the user's own to edit: files, or objects in memory."""
        return self.hub is None and self.function is None

    def relative_to(self, folder: Path) -> Self:
        """The source with its paths starting at `folder`, whichever way their slashes lean."""
        paths = {
            key: os.path.expanduser(str(path).replace("\\", "/"))  # noqa: PTH111 (never raises)
            for key in PATH_KEYS
            if (path := getattr(self, key)) is not None
        }
        return self.model_copy(update={key: folder / path for key, path in paths.items()})

    def _kinds(self) -> list[str]:
        return [kind for kind in _KINDS if getattr(self, kind) is not None]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(self._kinds()) != 1:
            both = self._kinds() == ["manifest", "folder"]
            hint = " The folder of a manifest's images is `image_folder`." * both
            raise ValueError(f"[data] needs exactly one of {', '.join(_KINDS)}.{hint}")
        if self.order is not None and self.task is None:
            raise ValueError("data.order needs data.task, the column whose values it lists.")
        for kind, keys in _ONLY_FOR.items():
            for key in keys:
                if getattr(self, kind) is None and getattr(self, key) is not None:
                    raise ValueError(f"data.{key} applies only to data.{kind}.")
        for key in sorted(PATH_KEYS):
            if set(str(getattr(self, key))) & set("\b\t\n\f\r"):  # As in "images\train".
                raise ValueError(f"In data.{key}, {FORWARD_SLASHES}.")
        for key in _COLUMN_KEYS:
            if self.folder and getattr(self, key) != Source.model_fields[key].default:
                raise ValueError(
                    f"data.{key} names a column, and a folder has none. "
                    "Remove it, or list the images in a manifest."
                )
        if self.test_split is not None and not (self.hub or self.folder or self.split):
            raise ValueError("data.test_split needs data.split, the column whose value it is.")
        if self.test_split == "train":
            raise ValueError("data.test_split cannot be the split that is trained on.")
        return self


@dataclass(frozen=True, eq=False)
class InMemory:
    """A user's data, which is compared by identity, as arrays cannot be compared."""

    name: str
    data: Any
    """A mapping of columns, or a `datasets.Dataset`."""


class MemorySource(Source):
    """The source of a scenario that was made in Python."""

    memory: InstanceOf[InMemory] = Field(exclude=True, repr=False)

    def _kinds(self) -> list[str]:
        return ["memory", *super()._kinds()]
