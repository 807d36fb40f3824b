"""Images in a subfolder for each class, which may lie in folders for training and testing."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fclbench.data.image_files import FileTable, local_files, require_one_spelling
from fclbench.data.listing import images_in, is_hidden, is_image, spelled, stamp_files, walk
from fclbench.data.repository import File
from fclbench.data.splits import are_splits, beside_splits
from fclbench.data.table import Column, tidy
from fclbench.data.wording import some
from fclbench.errors import InputError, unknown
from fclbench.spec.source import Source

_CONVERTED = 'Set data.revision = "refs/convert/parquet" to read the hub\'s own parquet copy.'


@dataclass(frozen=True)
class FolderOrigin:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def stamp(self) -> str:
        return stamp_files(self.folder, list(filter(is_image, walk(self.folder))))

    def open(self, source: Source) -> FileTable:
        files = local_files(self.folder, images_in(self.folder))
        fix = "Give each class a subfolder that holds its images, or list them in a manifest."
        return _table(self.name, files, 0, source, fix)


def repository_folders(files: Sequence[File], source: Source, is_remote: bool) -> FileTable:
    """The table of a hub data set that is stored as such folders."""
    start = f"{source.subset}/" if source.subset else ""
    shown = [
        file
        for file in sorted(files, key=lambda file: file.path)
        if file.path.startswith(start) and not any(map(is_hidden, file.path.split("/")))
    ]
    if any(Path(file.path).stem == "metadata" for file in shown):
        raise InputError(f"{source.hub} keeps its labels in a metadata file. {_CONVERTED}")
    for title in {source.image, *source.label_columns} - {"image", "label"}:
        cause = unknown("column", title, ["image", "label"])
        raise InputError(f"{source.hub} is stored as folders of images. {cause}")
    images = [file for file in shown if is_image(file.path)]
    # What all the images lie in, such as `data/`, is no class. A README's pictures lie outside.
    images = [file for file in images if "/" in file.path]
    shared = len(Path(os.path.commonpath([f.path for f in images] or [""])).parts)
    return replace(_table(str(source.hub), images, shared, source, _CONVERTED), is_remote=is_remote)


def _table(name: str, files: Sequence[File], depth: int, source: Source, fix: str) -> FileTable:
    """The folders at `depth` are the classes, or else the splits that hold these."""
    if not files:
        raise InputError(f"There are no images in {name}. {fix}")
    folders = [file.path.split("/")[depth:-1] for file in files]
    tops = {own[0] for own in folders if own}
    if (strays := beside_splits(tops)) and max(map(len, folders)) > 1:
        # Otherwise "train" and "test" would be learnt as classes.
        raise InputError(
            f"{name} has folders for training and testing, and others beside them: "
            f"{some(strays)}. Move these into one of the two, or away."
        )
    has_splits = are_splits(tops) and max(map(len, folders)) > 1
    level = int(has_splits)
    if loose := [f.path for f, own in zip(files, folders, strict=True) if len(own) <= level]:
        raise InputError(f"Images in {name} lie in no folder of a class: {some(loose)}. {fix}")

    def column(level: int) -> Column:
        tidied = {each: tidy(spelled(each)) for each in {own[level] for own in folders}}
        return Column.of_text([tidied[own[level]] for own in folders])

    def place(row: int) -> str:
        return files[row].path

    labels, splits = column(level), column(0) if has_splits else None
    require_one_spelling(labels, "the class", place)
    if splits is None or len(splits.names) == 1:
        if source.test_split is not None:
            raise unknown(f"split of {name}", source.test_split, [])
        splits = None
    return FileTable(files, {"label": labels}, place, splits)
