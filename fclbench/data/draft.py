"""A first scenario file for a folder or a manifest."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from fclbench.data.guessing import USUAL_TITLES, guess_columns
from fclbench.data.listing import is_image
from fclbench.data.origin import locate
from fclbench.data.paths import find_image_folder
from fclbench.data.sampling import hold_out
from fclbench.data.selection import Selection, select
from fclbench.data.sheet import read_sheet
from fclbench.data.splits import TEST, VALIDATION
from fclbench.data.table import Indices, fold
from fclbench.data.tasks import DEFAULT_CLASS_GROUPS
from fclbench.data.wording import some
from fclbench.errors import InputError
from fclbench.spec.source import Source

_SETTINGS = """\
# `fclbench show` with this file prints all settings, and counts the images.
# A line that starts with # is not read. Settings must stay above the line [data].

# model = "cnn4"  # small, and trained from scratch; by default a pretrained efficientnet-b0
# image_size = 224  # by default 128, or 64 with cnn4
# rounds = 5  # per task
"""
_COLUMNS = {
    "image": "the column with the paths of the images",
    "label": "the column with the classes to learn",
    "task": "the column whose values are learnt one after the other",
    "client": "the column with the real clients; without it they are drawn at random",
    "split": "the column that says train or test; without it 20% is held out",
    "group": "images with one value in this column stay on one side of every split",
}


def draft_scenario(path: Path) -> Path:
    """Write `NAME.toml` in the current folder, for the folder or the manifest at `path`."""
    path = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100 (keeps the name of a link)
    if path.suffix.lower() == ".toml" or (path.is_file() and is_image(path.name)):
        raise InputError(
            f"{path.name} is no collection. Name a spreadsheet that lists the images, "
            "or a folder with a subfolder for each class."
        )
    target = Path(f"{path.name if path.is_dir() else path.stem}.toml")
    text = _text(Source(folder=path) if path.is_dir() else _manifest_source(path))
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{target} exists already. Edit it, or move it away first.") from None
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Use another folder.") from None
    return target


def _manifest_source(path: Path) -> Source:
    sheet = read_sheet(path, USUAL_TITLES)
    keys: dict[str, Any] = guess_columns(sheet)
    folder = find_image_folder(path, sheet.cells(keys["image"]))
    return Source(manifest=path, image_folder=None if folder == path.parent else folder, **keys)


def _text(source: Source) -> str:
    table = locate(source, None).open(source)
    splits = table.columns[source.split] if source.split else table.splits
    if splits and VALIDATION & set(map(fold, splits.names)):
        choices = [n for kind in (TEST, VALIDATION) for n in splits.names if fold(n) in kind]
        source = source.model_copy(update={"test_split": choices[0]})
    selection = select(table, source)

    lines = [_SETTINGS.rstrip()]
    if source.client is None:
        lines.append(_line("clients", 3, "the images are dealt among so many clients"))
        lines.append(_line("alpha", 1.0, "the smaller, the less alike the clients"))
    if source.task is None:
        lines.append(_line("tasks", _class_groups(selection), "the classes are learnt in groups"))
    lines += ["", "[data]"]
    if source.folder is not None:
        lines.append(_line("folder", source.folder, "a subfolder for each class"))
    else:
        lines.append(_line("manifest", source.manifest, "paths are relative to this file"))
        if source.image_folder is not None:
            lines.append(_line("image_folder", source.image_folder, "where its paths start"))
        for key, about in _COLUMNS.items():
            title = getattr(source, key)
            lines.append(_line(key, title, about) if title else f"# {_line(key, key, about)}")
    if source.test_split is not None:
        lines.append(_line("test_split", source.test_split, "any third split is left out"))
    if selection.task_names is not None:
        lines += _order(selection.task_names, selection)
    lines += ["", f"# Classes: {some(selection.class_names)}"]
    if selection.client_names is not None:
        lines.append(f"# Clients: {some(selection.client_names)}")
    return "\n".join(lines) + "\n"


def _order(names: list[str], selection: Selection) -> list[str]:
    usable = _usable(selection.tasks, selection)
    lines = [_line("order", [names[task] for task in usable], "the tasks to use, in this order")]
    if left_out := [name for task, name in enumerate(names) if task not in usable]:
        lines.append(f"# Left out, as too small to train and test on: {some(left_out)}")
    return lines


def _class_groups(selection: Selection) -> int:
    """As many tasks as have two classes each, if all of them can be trained and tested on."""
    classes = len(selection.class_names)
    for count in range(min(DEFAULT_CLASS_GROUPS, classes, max(2, classes // 2)), 1, -1):
        sizes = [len(group) for group in np.array_split(np.arange(classes), count)]
        if len(_usable(np.repeat(np.arange(count), sizes)[selection.labels], selection)) == count:
            return count
    return len(_usable(selection.tasks, selection))


def _usable(tasks: Indices, selection: Selection) -> list[int]:
    """The tasks that have both training and test images."""
    is_test = selection.is_test
    if is_test is None:
        groups = np.arange(len(tasks)) if selection.groups is None else selection.groups
        is_test = hold_out(tasks, selection.labels, groups)
    usable: list[int] = np.intersect1d(tasks[is_test], tasks[~is_test]).tolist()
    if not usable:
        raise InputError(
            "No task would have both training and test images. "
            "Give each class at least three images in each task."
        )
    return usable


def _line(key: str, value: object, about: str) -> str:
    if isinstance(value, Path):
        value = Path(os.path.relpath(value)).as_posix()
    # JSON's strings are TOML's, but for the one control character that JSON leaves as it is.
    spelled = json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return f"{key} = {spelled}  # {about}"
