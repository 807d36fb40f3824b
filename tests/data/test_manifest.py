import os
import shutil
import unicodedata

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fclbench.data import decoding, grids, selection, table
from fclbench.data.collection import Collection
from fclbench.data.division import divide
from fclbench.data.prepare import prepare
from fclbench.errors import InputError
from fclbench.spec.settings import Settings
from fclbench.spec.source import Source
from support.hub import picture
from support.paintings import GENRES, HEADER, MUSEUMS, STYLES, as_csv, write_csv, write_paintings
from support.runs import command

COLUMNS = {"image": "file", "label": "genre", "task": "style", "client": "museum"}


@pytest.fixture
def home(tmp_path):
    return tmp_path / "collection"


@pytest.fixture
def rows(home):
    return write_paintings(home)


@pytest.fixture
def clean(home, rows):
    return load(write_csv(home / "clean.csv", [HEADER, *rows]))


def load(manifest, **keys):
    return Collection.open(prepare(Source(manifest=manifest, **COLUMNS | keys), 4, None))


def result(collection):
    """All that a run sees of the data."""
    fields = vars(collection) | {"name": None}
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in fields.items()}


def cells(change):
    return lambda rows: as_csv([[change(cell) for cell in row] for row in rows]).encode()


def paths(change):
    return lambda rows: as_csv([rows[0], *([change(r[0]), *r[1:]] for r in rows[1:])]).encode()


FORMS = {
    "semicolons": lambda rows: as_csv(rows, delimiter=";").encode(),
    "tabs": lambda rows: as_csv(rows, delimiter="\t").encode(),
    "a line that names the delimiter": lambda rows: (
        "sep=;\n" + as_csv(rows, delimiter=";")
    ).encode(),
    "byte-order mark": lambda rows: as_csv(rows).encode("utf-8-sig"),
    "CRLF": lambda rows: as_csv(rows, lineterminator="\r\n").encode(),
    "CR": lambda rows: as_csv(rows, lineterminator="\r").encode(),
    "Excel's CSV": lambda rows: as_csv(rows, delimiter=";").encode("cp1252"),
    "Excel's Unicode text": lambda rows: as_csv(rows, delimiter="\t").encode("utf-16"),
    "title": lambda rows: as_csv([["Paintings; by genre", "", "2024"], [], *rows]).encode(),
    "empty rows": lambda rows: as_csv([*rows[:3], [], ["", " ", ""], *rows[3:], []]).encode(),
    "repeated header": lambda rows: as_csv([*rows[:9], rows[0], *rows[9:]]).encode(),
    "stray spaces": cells(lambda cell: f" {cell}\xa0 "),
    "padding with NUL": cells(lambda cell: cell + "\0" * (cell == "NA")),
    "headers in capitals": lambda rows: as_csv([map(str.upper, rows[0]), *rows[1:]]).encode(),
    "decomposed accents": cells(lambda cell: unicodedata.normalize("NFD", cell)),
    "backslashes": paths(lambda path: ".\\" + path.replace("/", "\\")),
    "paths in capitals": paths(str.upper),
    "bare names": paths(lambda path: path.removeprefix("images/")),
    "no suffixes": paths(lambda path: path.removesuffix(".png")),
    "another order": lambda rows: as_csv([r[::-1] for r in [rows[0], *rows[:0:-1]]]).encode(),
    "notes of two lines": lambda rows: as_csv([[*r, 'a "b"\nc'] for r in rows]).encode(),
}


def test_names_stay_as_they_were_written(clean):
    assert (clean.class_names, clean.task_names, clean.client_names) == (GENRES, STYLES, MUSEUMS)
    assert clean.name == "clean.csv"


@pytest.mark.parametrize("form", FORMS)
def test_text_as_people_save_it_equals_the_clean_file(home, rows, clean, form):
    (home / "saved.csv").write_bytes(FORMS[form]([HEADER, *rows]))
    assert result(load(home / "saved.csv")) == result(clean)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Эрмитаж", "cp1251"), ("東京国立博物館", "cp932"), ("Musée", "mac_roman"), ("متحف", "utf-8")],
)
def test_other_scripts_and_code_pages_equal_the_clean_file(home, rows, name, encoding):
    listed = [HEADER]
    for number, (file, genre, *_) in enumerate(rows):
        (home / file).rename(home / f"{name}{number}.png")
        listed.append([f"{name}{number}.png", genre, "Realism", name])
    (home / "saved.csv").write_bytes(as_csv(listed).encode(encoding))
    clean = load(write_csv(home / "clean.csv", listed))
    assert clean.client_names == [name]
    assert result(load(home / "saved.csv", encoding=encoding)) == result(clean)


def write_workbook(path, merged=None, **sheets):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if merged:
            sheet.merge_cells(merged)
    book.save(path)
    return path


def write_parquet(path, rows):
    pq.write_table(pa.Table.from_pylist([dict(zip(HEADER, r, strict=True)) for r in rows]), path)
    return path


def test_workbooks_and_parquet_equal_the_clean_file(home, rows, clean):
    book = write_workbook(home / "a.XLSX", "B4:B9", list=[["Paintings"], [], HEADER, *rows])
    assert result(load(book)) == result(clean)
    assert result(load(write_parquet(home / "a.parquet", rows))) == result(clean)


def test_numbers_are_the_same_labels_in_every_format(home, rows):
    rows = [[file, [10, 2, 1][GENRES.index(genre)], *rest] for file, genre, *rest in rows]
    clean = load(write_csv(home / "a.csv", [HEADER, *rows]))
    assert clean.class_names == ["1", "2", "10"]
    assert result(load(write_workbook(home / "a.xlsx", list=[HEADER, *rows]))) == result(clean)
    assert result(load(write_parquet(home / "a.parquet", rows))) == result(clean)


def test_two_sheets_with_the_columns_need_a_choice(home, rows, clean):
    book = write_workbook(home / "a.xlsx", old=[HEADER, *rows[:9]], new=[HEADER, *rows])
    with pytest.raises(InputError, match=r"old, new\. Set data\.sheet"):
        load(book)
    assert result(load(book, sheet="New")) == result(clean)


def test_two_folders_with_the_images_need_a_choice(home, rows, clean):
    shutil.copytree(home / "images", home / "small")
    (home / "a.csv").write_bytes(FORMS["bare names"]([HEADER, *rows]))
    with pytest.raises(InputError, match=r"images, small\. Set data\.image_folder"):
        load(home / "a.csv")
    assert result(load(home / "a.csv", image_folder=home / "small")) == result(clean)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3.png,007", "3.png,none", r"case: 'None' in row 26 .*, and 'none' in row 5 of a\.csv"),
        ("museum\n", "museum,Genre\n", r"columns in row 1 .* 'genre' \(column 2\) and 'Genre'"),
        ("genre", "genres", r"row 1 of a\.csv: Unknown column 'genre'\. Did you mean 'genres'"),
        (" 3.png,007", " 3.png,", "no 'genre' in row 5"),
        ('"Tate, Britain"', "Tate, Britain", "Row 6 .* has 5 cells"),
        (" 3.png,007", ' 3.png,"007', "quotation mark in line 5"),
        ("images/", "elsewhere/", "are not beside it"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_row(home, rows, old, new, message):
    text = as_csv([HEADER, *rows]).replace(old, new, -1 if old == "images/" else 1)
    (home / "a.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        load(home / "a.csv")


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize("content", [None, b"", b"file,genre\n", picture(0, 0)], ids=range(4))
def test_a_file_that_holds_no_table_is_refused(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load(tmp_path / name)


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (grids, "LARGEST_FILE", "larger than"),
        (table, "MOST_ROWS", "more than 2 rows"),
        (selection, "MOST_CLASSES", "3 classes, and at most 2"),
    ],
)
def test_past_a_limit_nothing_is_decoded(home, rows, monkeypatch, capsys, module, limit, message):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=message):
        load(write_csv(home / "a.csv", [HEADER, *rows]))
    assert "Decoding" not in capsys.readouterr().err


@pytest.mark.parametrize("threshold", [0, float("inf")], ids=["processes", "inline"])
def test_all_missing_and_unreadable_images_are_in_one_message(home, rows, monkeypatch, threshold):
    monkeypatch.setattr(decoding, "WORTH_PROCESSES_BYTES", threshold)
    (home / rows[0][0]).unlink()
    (home / rows[7][0]).write_text("<html>")
    os.truncate(home / rows[30][0], 100)
    with pytest.raises(InputError) as refusal:
        load(write_csv(home / "a.csv", [HEADER, *rows]))
    first, *lines = str(refusal.value).splitlines()
    assert "3 images" in first
    assert lines[0] == "  row 2 of a.csv (images/étude 0.png): no such file"
    assert lines[1].startswith("  row 9 of a.csv (images/étude 7.png): not a JPEG")
    assert lines[2].startswith("  row 32 of a.csv (images/étude 30.png): damaged")


def test_a_replaced_image_is_noticed_even_with_its_old_size_and_time(home, rows, clean):
    file = home / rows[0][0]
    stat, other = file.stat(), picture(0, 999, side=8)
    assert len(other) == stat.st_size
    file.write_bytes(other)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert load(home / "clean.csv").fingerprint != clean.fingerprint


def test_a_move_decodes_nothing_and_a_copy_gives_the_same(home, clean, tmp_path, capsys):
    capsys.readouterr()
    moved = home.rename(tmp_path / "moved")
    assert result(load(moved / "clean.csv")) == result(clean)
    assert not capsys.readouterr().err
    assert result(load(shutil.copytree(moved, tmp_path / "copy") / "clean.csv")) == result(clean)


def test_the_fingerprint_covers_clients_groups_and_names(home, rows):
    def fingerprint(rows, group=lambda number: number):
        listed = [[*HEADER, "object"], *([*row, group(n)] for n, row in enumerate(rows))]
        return load(write_csv(home / "a.csv", listed), group="object").fingerprint

    original = fingerprint(rows)
    moved = fingerprint([[*rows[0][:3], MUSEUMS[1]], *rows[1:]])
    renamed = fingerprint([[cell.replace("Städel", "Staedel") for cell in row] for row in rows])
    assert len({original, moved, renamed, fingerprint(rows, lambda n: n // 2)}) == 4
    assert fingerprint(rows, lambda number: f"item {99 - number}") == original


def test_real_clients_hold_their_own_images_and_each_has_test_images(tmp_path):
    rows = write_paintings(tmp_path, each=5)
    collection = load(write_csv(tmp_path / "a.csv", [HEADER, *rows[:-5]]), order=["realism"])
    for seed in 0, 1:
        division = divide(collection, Settings(), seed)
        assert division.client_names == MUSEUMS
        assert division.train_sizes.tolist() == [[12, 12, 8]]
        assert division.test_sizes.tolist() == [[3, 3, 2]]
        assert (collection.clients[division.train(0, 2)] == 2).all()


def test_groups_and_copies_stay_on_one_side_together(home, rows):
    # Image 0 is in groups 0 and 9, which joins them. Rows without a group are each alone.
    listed = [[*row, n // 2 if n < 30 else ""] for n, row in enumerate(rows)] + [[*rows[0], 9]]
    collection = load(write_csv(home / "a.csv", [[*HEADER, "object"], *listed]), group="object")
    assert sorted(np.bincount(collection.groups)) == [1] * 6 + [2] * 13 + [5]
    test, train = collection.groups[collection.is_test], collection.groups[~collection.is_test]
    assert len(test)
    assert not set(test) & set(train)


def test_a_split_column_is_obeyed_and_a_third_value_needs_a_choice(home, rows):
    def split(values, **keys):
        listed = [[*row, values[n % 3]] for n, row in enumerate(rows)]
        return load(write_csv(home / "a.csv", [[*HEADER, "part"], *listed]), split="part", **keys)

    assert split(["Train", "training", "TEST"]).is_test.sum() == 12
    with pytest.raises(InputError, match=r"split of row 3 .* is 'val'"):
        split(["train", "val", "test"])
    assert np.bincount(split(["train", "val", "test"], test_split="val").is_test).tolist() == [
        12,
        12,
    ]
    with pytest.raises(InputError, match="'trian'"):
        split(["train", "trian", "test"], test_split="test")


def test_accents_are_found_in_a_locale_without_them(home, clean):
    (home / "art.toml").write_text(
        '[data]\nmanifest = "clean.csv"\n' + "".join(f'{k} = "{v}"\n' for k, v in COLUMNS.items())
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = {"PYTHONIOENCODING": "utf-8"}
    shown = command("show", home / "art.toml", env=os.environ | locale | output)
    assert clean.fingerprint[:16] in shown.stdout
