import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fclbench.data import parquet
from fclbench.data.collection import Collection
from fclbench.data.images import decode
from fclbench.data.prepare import prepare, survey
from fclbench.errors import InputError
from fclbench.spec.settings import Settings
from fclbench.spec.source import Source
from support.hub import make_rows, picture, write_split

NAMES = {"label": ["still life", "portrait", "landscape", "sketch"], "style": ["a", "b", "c"]}
SAMPLES = Path(__file__).parents[3] / "shared/data"


def load(data_dir, size=8, **source):
    return Collection.open(prepare(Source(hub="museum/art", **source), size, data_dir))


def styled_rows():
    return [row for style in range(3) for row in make_rows(seed=style, style=style)]


def test_each_image_keeps_its_label_task_and_side(data_dir, folder, monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_BYTES", 30_000)
    train, test = styled_rows(), make_rows(each=3, seed=9, style=2)
    random.Random(0).shuffle(train)
    write_split(folder, "train", train, NAMES, shards=2, group_rows=7)
    write_split(folder, "valid", test, NAMES)
    collection = load(data_dir, task="style", order=[2, "a"], exclude=[1], test_split="valid")
    expected = [
        (decode(row["image"], 8)[1], NAMES["label"][row["label"]], 1 - row["style"] // 2, is_test)
        for is_test, rows in enumerate([train, test])
        for row in rows
        if row["label"] != 1 and row["style"] != 1
    ]
    names = [collection.class_names[label] for label in collection.labels]
    found = zip(
        map(bytes, collection.pixels), names, collection.tasks, collection.is_test, strict=True
    )
    assert sorted(found) == sorted(expected)
    assert collection.class_names == ["still life", "landscape", "sketch"]
    assert collection.task_names == ["c", "a"]
    assert collection.name == "museum/art"


def test_nothing_depends_on_the_order_of_rows_or_files(tmp_path):
    rows = styled_rows()
    rows += [row | {"label": 3 - row["label"]} for row in rows[::9]]
    write_split(tmp_path / "one/museum/art", "train", rows, NAMES)
    random.Random(0).shuffle(rows)
    write_split(tmp_path / "two/museum/art/data", "train", rows, NAMES, shards=5, group_rows=3)
    one, two = (load(tmp_path / name, task="style") for name in ("one", "two"))
    assert one.fingerprint == two.fingerprint
    for array in ("pixels", "labels", "tasks", "groups", "is_test"):
        np.testing.assert_array_equal(getattr(one, array), getattr(two, array))


def test_the_fingerprint_follows_images_labels_tasks_and_split(data_dir, folder):
    rows = styled_rows()

    def fingerprint(cut=100, size=8, **change):
        edited = [rows[0] | change, *rows[1:]]
        write_split(folder, "train", edited[:cut], NAMES)
        write_split(folder, "test", edited[cut:], NAMES)
        return load(data_dir, size, task="style", test_split="test").fingerprint

    original = fingerprint()
    changed = [fingerprint(image=picture(0, 77)), fingerprint(label=1), fingerprint(style=1)]
    assert len({original, fingerprint(cut=99), *changed}) == 5
    assert fingerprint(size=4) == original


def test_identical_images_stay_on_one_side(data_dir, folder):
    rows = make_rows(each=20)
    write_split(folder, "train", rows + rows + [row | {"label": 0} for row in rows[::3]], NAMES)
    collection = load(data_dir)
    test, train = collection.pixels[collection.is_test], collection.pixels[~collection.is_test]
    assert not set(map(bytes, test)) & set(map(bytes, train))
    assert collection.is_test.mean() == pytest.approx(0.2, abs=0.03)


def test_a_survey_foretells_the_sizes_and_writes_nothing(data_dir, folder, cache):
    write_split(folder, "train", styled_rows()[:-7], NAMES)
    source = Source(hub="museum/art", task="style")
    cold = survey(source, 8, data_dir)
    assert not cache.exists()
    prepare(source, 8, data_dir)
    for found in cold, survey(source, 8, data_dir):
        assert found.download_bytes == 0
        assert found.train_sizes(Settings()) == [32, 32, 26]
        assert found.train_sizes(Settings(tasks=2, max_train=30)) == [30, 30]
        with pytest.raises(InputError, match="at most 3"):
            found.train_sizes(Settings(tasks=4))


@pytest.mark.parametrize(
    ("values", "exclude", "names"),
    [(["NA", "b", "007"], "b", ["007", "NA"]), ([30, 4, 100], 30, ["4", "100"])],
)
def test_plain_columns_are_numbered_in_sorted_order(data_dir, folder, values, exclude, names):
    rows = [row | {"label": values[row["label"]]} for row in make_rows(classes=3)]
    folder.mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(rows), folder / "train.parquet")
    assert load(data_dir, exclude=[exclude]).class_names == names


def test_an_empty_shard_and_hidden_files_are_passed_over(data_dir, folder):
    write_split(folder, "train", make_rows(each=1), NAMES, shards=6)
    (folder / "._train-00000.parquet").write_bytes(b"resource fork")
    assert len(load(data_dir)) == 4


def test_several_subsets_need_a_choice(data_dir, folder):
    write_split(folder.parent / "small", "train", make_rows(each=3))
    write_split(folder.parent / "large/train", "part", make_rows(each=5))
    with pytest.raises(InputError, match=r"data\.subset to one of: large, small"):
        load(data_dir)
    assert len(load(data_dir, subset="large")) == 20


def test_a_data_set_missing_from_the_folder_is_not_downloaded(data_dir):
    with pytest.raises(InputError, match=r"not in the data folder.*hf download museum/art"):
        load(data_dir)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"label": "lable"}, "Unknown column 'lable'. Did you mean 'label'"),
        ({"image": "img"}, "Unknown column 'img'"),
        ({"image": "label"}, "holds no images"),
        ({"label": "image"}, "neither integers nor text"),
        ({"test_split": "valid"}, "Unknown split"),
        ({"subset": "large"}, "Unknown subset"),
        ({"exclude": ["portait"]}, "Did you mean 'portrait'"),
        ({"exclude": [0, 1, 2, 3]}, "No image is left"),
        ({"task": "style", "order": [7]}, "Unknown data.order value '7'"),
        ({"task": "style", "order": [0, "a"]}, "twice"),
    ],
)
def test_a_source_that_does_not_fit_the_files_is_refused(data_dir, folder, source, message):
    write_split(folder, "train", make_rows(style=0), NAMES)
    with pytest.raises(InputError, match=message):
        load(data_dir, **source)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": b"not an image"}, "row 13 of .*train-00000.*: not a JPEG"),
        ({"image": picture(0, 0, 64, "JPEG")[:-400]}, "1 image.*\n  row 13"),
        ({"image": None}, "1 image.*\n  row 13"),
        ({"label": None}, "Row 13 .* has no 'label'"),
        ({"label": -1}, "no class in 1 rows"),
    ],
)
def test_a_bad_row_is_refused(data_dir, folder, change, message):
    rows = make_rows()
    rows[13] |= change
    write_split(folder, "train", rows, NAMES)
    with pytest.raises(InputError, match=message):
        load(data_dir)


@pytest.mark.parametrize("kept", [slice(0), slice(-100), slice(5_000, None), slice(-50, None)])
def test_a_damaged_file_is_named(data_dir, folder, kept):
    (path,) = write_split(folder, "train", make_rows(), NAMES)
    path.write_bytes(path.read_bytes()[kept])
    with pytest.raises(InputError, match=f"{path.name} is not a whole parquet file"):
        load(data_dir)


def test_files_that_disagree_on_the_classes_are_refused(data_dir, folder):
    write_split(folder, "train", make_rows(), NAMES)
    write_split(folder, "test", make_rows(seed=1), {"label": NAMES["label"][::-1]})
    with pytest.raises(InputError, match="other classes"):
        load(data_dir, test_split="test")


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the samples of the real data sets")
@pytest.mark.parametrize(
    ("source", "rows", "classes"),
    [
        (
            Source(hub="uoft-cs/cifar100", image="img", label="fine_label", test_split="test"),
            4_000,
            100,
        ),
        (Source(hub="zh-plus/tiny-imagenet", test_split="valid"), 4_000, 200),
        (
            Source(
                hub="huggan/wikiart",
                label="genre",
                task="style",
                order=(4, 12, 7, 15),
                exclude=(0, 10),
            ),
            683,
            9,
        ),
    ],
)
def test_real_data_sets_load(source, rows, classes):
    collection = Collection.open(prepare(source, 16, SAMPLES))
    assert collection.pixels.shape == (rows, 16, 16, 3)
    assert len(collection.class_names) == classes
    assert 0.18 < collection.is_test.mean() <= 0.25
