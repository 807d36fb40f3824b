"""After an edit, only what changed is decoded, and the cache holds the collection once."""

import fcntl
import shutil
import subprocess
import sys

import numpy as np
import pytest

from fclbench.data.collection import PIXELS, Collection, is_intact
from fclbench.data.prepare import prepare
from fclbench.errors import InputError
from fclbench.spec.source import Source
from support.hub import picture
from support.paintings import write_classes, write_csv

USE = """
import sys
from fclbench.data.prepare import prepare
from fclbench.spec.source import Source
print(prepare(Source(folder=sys.argv[1]), 8, None), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def art(tmp_path):
    return write_classes(tmp_path / "art", {"cat": 10, "dog": 10})


def edit(art, number=0):
    (art / "cat/3.png").write_bytes(picture(0, 1_000 + number, side=8))


def assert_as_if_built_anew(folder, source, tmp_path, monkeypatch):
    monkeypatch.setenv("FCLBENCH_CACHE", str(tmp_path / "empty"))
    anew = prepare(source, 8, None)
    np.testing.assert_equal(vars(Collection.open(folder)), vars(Collection.open(anew)))


def test_each_edit_decodes_one_image_and_leaves_one_folder(art, tmp_path, monkeypatch, capsys):
    source = Source(folder=art)
    prepare(source, 8, None)
    (art / "dog/0.png").unlink()
    for number in range(3):
        edit(art, number)
        folder = prepare(source, 8, None)
        assert "Decoding 1 image of" in capsys.readouterr().err
        assert list(folder.parent.iterdir()) == [folder]
    assert_as_if_built_anew(folder, source, tmp_path, monkeypatch)


def test_a_corrected_label_decodes_nothing(art, tmp_path, monkeypatch, capsys):
    rows = [[file.relative_to(art), file.parent.name] for file in sorted(art.glob("*/*"))]
    source = Source(manifest=write_csv(art / "list.csv", [["image", "label"], *rows]))
    prepare(source, 8, None)
    capsys.readouterr()
    rows[0][1] = "dog"
    write_csv(source.manifest, [["image", "label"], *reversed(rows)])
    folder = prepare(source, 8, None)
    assert not capsys.readouterr().err
    assert_as_if_built_anew(folder, source, tmp_path, monkeypatch)


def test_nothing_is_taken_from_a_damaged_version(art, tmp_path, monkeypatch):
    source = Source(folder=art)
    np.load(prepare(source, 8, None) / PIXELS, mmap_mode="r+")[:] = 0
    edit(art)
    assert_as_if_built_anew(prepare(source, 8, None), source, tmp_path, monkeypatch)


def test_a_refused_edit_keeps_what_was_decoded(art, capsys):
    prepare(Source(folder=art), 8, None)
    (art / "cat/3.png").write_bytes(b"?")
    with pytest.raises(InputError, match="Cannot read 1 image"):
        prepare(Source(folder=art), 8, None)
    capsys.readouterr()
    edit(art)
    folder = prepare(Source(folder=art), 8, None)
    assert "Decoding 1 image of" in capsys.readouterr().err
    assert list(folder.parent.iterdir()) == [folder]


def test_another_collection_size_or_choice_of_rows_stays(art, tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)  # As if their commands had ended.
    namesake = shutil.copytree(art, tmp_path / "other/art")
    others = [
        prepare(Source(folder=namesake), 8, None),
        prepare(Source(folder=art), 4, None),
        prepare(Source(folder=art, exclude=["dog"]), 8, None),
    ]
    prepare(Source(folder=art), 8, None)
    assert all(map(is_intact, others))


def test_a_version_stays_until_the_command_that_uses_it_has_ended(art, cache):
    command = [sys.executable, "-c", USE, art]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        used = cache / user.stdout.readline().decode().strip()
        edit(art)
        prepare(Source(folder=art), 8, None)
        assert is_intact(used)
    prepare(Source(folder=art), 8, None)
    assert not used.exists()
