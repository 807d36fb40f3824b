"""Which column of a manifest is which, judged by titles and by values."""

import re

from fclbench.data.listing import is_image
from fclbench.data.sheet import Sheet
from fclbench.data.splits import are_splits
from fclbench.data.table import fold
from fclbench.data.wording import some
from fclbench.errors import InputError

# The likeliest first.
_WORDS = {
    "image": "image file filename filepath path img picture photo",
    "label": "label class genre category species diagnosis target type subject",
    "task": "task style period era movement domain century decade year season",
    "client": "client museum institution hospital site gallery centre center owner collection",
    "group": "group object patient artwork specimen lesion",
}
USUAL_TITLES = [word for words in _WORDS.values() for word in words.split()] + ["split"]


def guess_columns(sheet: Sheet) -> dict[str, str]:
    """The title for each key of the `[data]` table that a column seems to suit."""
    cells = {title: sheet.cells_at(index) for index, title in enumerate(sheet.titles) if title}
    values = {title: set(own) for title, own in cells.items()}
    keys = {"image": _image_column(sheet.name, cells)}

    def free(titles: list[str]) -> list[str]:
        return [title for title in titles if title not in keys.values()]

    if splits := free(
        [title for title in cells if len(values[title]) > 1 and are_splits(values[title])]
    ):
        keys["split"] = splits[0]
    repeating = [title for title in cells if 1 < len(values[title]) < len(sheet.rows)]
    # Where values seldom repeat, a class or a task would have no test image.
    categories = [title for title in repeating if len(values[title] - {""}) <= len(sheet.rows) / 3]
    filled = [title for title in categories if "" not in values[title]]
    for key, titles in ("label", categories), ("client", filled), ("group", repeating):
        if named := _named(key, free(titles)):
            keys[key] = named[0]
    tasks = _named("task", free(filled))
    if "label" not in keys:
        labels = [title for title in free(filled) if title not in tasks] or tasks
        if not labels:
            raise InputError(
                f"No column of {sheet.name} looks like classes: {some(list(cells))}. Add a "
                "column `label` in which each class has at least three images."
            )
        keys["label"] = labels[0]
    if free(tasks):
        keys["task"] = free(tasks)[0]
    return keys


def _image_column(name: str, cells: dict[str, list[str]]) -> str:
    named = _named("image", list(cells))

    def files(title: str) -> int:
        return sum(is_image(cell) and "://" not in cell for cell in cells[title])

    best = max([*named, *cells], key=files, default=None)
    if best is None or not (named or files(best)):
        raise InputError(
            f"No column of {name} holds the paths of images. Add a column `file` with them, "
            "under a header row."
        )
    return best


def _named(key: str, titles: list[str]) -> list[str]:
    """The titles that are a usual word for the key, and then those that contain one."""
    usual = _WORDS[key].split()
    exact = [title for word in usual for title in titles if fold(title) == word]
    return exact + [t for word in usual for t in titles if word in re.split(r"[\W_]+", fold(t))]
