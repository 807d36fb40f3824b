"""A small collection of synthetic paintings, with its manifest in any form."""

import csv
from io import StringIO
from itertools import product

from support.hub import picture

HEADER = ["file", "genre", "style", "museum"]
GENRES = ["007", "NA", "None"]
STYLES = ["Naïve Art", "Realism"]
MUSEUMS = ["Musée d’Orsay", "Städel", "Tate, Britain"]


def write_paintings(folder, each=2):
    """Write `folder/images/…`, and return the rows of a manifest that lies in `folder`."""
    (folder / "images").mkdir(parents=True)
    rows = []
    for number, (genre, style, museum, _) in enumerate(
        product(GENRES, STYLES, MUSEUMS, range(each))
    ):
        file = f"images/étude {number}.png"
        (folder / file).write_bytes(picture(GENRES.index(genre), number, side=8))
        rows.append([file, genre, style, museum])
    return rows


def write_classes(folder, sizes, seed=0):
    """Write a subfolder for each class, with so many images."""
    for label, (name, size) in enumerate(sizes.items()):
        (folder / name).mkdir(parents=True)
        for number in range(size):
            image = picture(label, (seed << 20) + number, side=8)
            (folder / name / f"{number}.png").write_bytes(image)
    return folder


def as_csv(rows, **dialect):
    text = StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def write_csv(path, rows):
    path.write_text(as_csv(rows), encoding="utf-8")
    return path
