import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from fclbench.data import images
from fclbench.data.collection import Collection
from fclbench.data.prepare import prepare, survey
from fclbench.errors import InputError
from fclbench.spec.source import Source
from support.hub import encode, picture, serve
from support.paintings import write_classes, write_csv

SIZES = {"007": 5, "blood_test": 5, "肖像": 5}
GRAY = np.random.default_rng(0).integers(0, 256, (12, 20), np.uint8)
CLEAN = Image.fromarray(GRAY).convert("RGB")
TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6
FORMS = {
    "capitals.PNG": encode(CLEAN),
    "gray.tif": encode(Image.fromarray(GRAY), "TIFF"),
    "palette.png": encode(Image.fromarray(GRAY).convert("P")),
    "alpha.png": encode(CLEAN.convert("LA")),
    "cmyk.TIFF": encode(CLEAN.convert("CMYK"), "TIFF"),
    "16-bit.tiff": encode(Image.fromarray(GRAY.astype(np.uint16) * 257), "TIFF"),
    "turned.tif": encode(CLEAN.transpose(Image.Transpose.ROTATE_90), "TIFF", exif=TURNED),
    "lossless.webp": encode(CLEAN, "WEBP", lossless=True),
    "windows.bmp": encode(CLEAN, "BMP"),
    "deeper/misnamed.jpg": encode(CLEAN),
}


@pytest.fixture
def art(tmp_path):
    return write_classes(tmp_path / "art", SIZES)


def load(folder, **keys):
    return Collection.open(prepare(Source(folder=folder, **keys), 8, None))


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_folder_equals_a_manifest_of_it(art):
    collection = load(art)
    assert (collection.name, collection.class_names) == ("art", list(SIZES))
    assert collection.is_test.sum() == 3
    rows = [["image", "label"], *([path, path.parent.name] for path in art.glob("*/*"))]
    listed = prepare(Source(manifest=write_csv(art / "list.csv", rows)), 8, None)
    assert Collection.open(listed).fingerprint == collection.fingerprint


@pytest.mark.parametrize("name", FORMS)
def test_an_image_as_it_comes_equals_the_clean_one(art, name):
    file = put(art / "007/clean.png", encode(CLEAN))
    clean = load(art)
    file.unlink()
    put(art / "007" / name, FORMS[name])
    found = load(art)
    assert found.fingerprint == clean.fingerprint
    np.testing.assert_array_equal(found.pixels, clean.pixels)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_turned_jpeg_looks_like_the_clean_image(mode):
    large = CLEAN.resize((200, 120))
    raw = encode(large.convert(mode).transpose(Image.Transpose.ROTATE_90), "JPEG", exif=TURNED)
    gap = images.to_pixels(raw, 8).astype(int) - images.to_pixels(encode(large), 8)
    assert np.abs(gap).max() <= 3


def test_a_scan_of_100_megapixels_looks_like_a_small_copy():
    scan = encode(Image.new("L", (10_000, 10_000), 90), "JPEG")
    assert (images.to_pixels(scan, 8) == 90).all()


def test_an_image_past_the_limit_is_refused_by_its_header():
    header = bytearray(encode(CLEAN, "BMP"))
    header[18:26] = (30_000).to_bytes(4, "little") * 2
    with pytest.raises(images.UnreadableError, match="more than 400 megapixels"):
        images.decode(bytes(header), 8)


def test_hidden_files_thumbnails_and_circular_links_change_nothing(art, tmp_path, capsys):
    clean, copy = load(art), shutil.copytree(art, tmp_path / "copy")
    for name in ["007/._0.png", "007/Thumbs.db", "007/@eaDir/0.png", "__MACOSX/007/0.png"]:
        put(copy / name, b"?")
    for name in [".DS_Store", ".thumbnails/0.png", "README.md", "007/notes.txt"]:
        put(copy / name, b"?")
    (copy / "007/loop").symlink_to(copy)
    assert load(copy).fingerprint == clean.fingerprint
    assert "not images: 007/notes.txt, README.md." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("007/phone.HEIC", r"007/phone\.HEIC: not a JPEG"),
        ("cover.png", r"no folder of a class: cover\.png"),
        ("Blood_Test/0.png", "differ only in letter case"),
    ],
)
def test_no_image_is_dropped_in_silence(art, name, message):
    put(art / name, b"?")
    with pytest.raises(InputError, match=message):
        load(art)


def test_an_added_image_is_noticed_and_its_copies_stay_on_one_side(art):
    assert len(load(art)) == 15
    for file in list(art.glob("*/*")):
        shutil.copy(file, file.with_stem(f"{file.stem} copy"))
    collection = load(art)
    test, train = collection.pixels[collection.is_test], collection.pixels[~collection.is_test]
    assert (len(test), len(train)) == (6, 24)
    assert not set(map(bytes, test)) & set(map(bytes, train))


def test_folders_for_training_and_testing_are_the_split(tmp_path):
    write_classes(tmp_path / "art/Train", {"a": 3, "b": 3})
    write_classes(tmp_path / "art/test", {"a": 2, "b": 2}, seed=1)
    collection = load(tmp_path / "art")
    assert (collection.class_names, collection.is_test.sum()) == (["a", "b"], 4)


def test_a_hub_data_set_of_folders_equals_the_folder(art, data_dir, folder, monkeypatch):
    (art / "肖像").rename(art / "portrait")
    shutil.copytree(art, folder / "train")
    put(folder.parent / "banner.png", picture(0, 0))
    source, clean = Source(hub="museum/art"), load(art)
    with serve(data_dir) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        foretold = survey(source, 8, None).download_bytes
        for place in None, data_dir:
            found = Collection.open(prepare(source, 8, place))
            assert found.class_names == clean.class_names
            for array in "pixels", "labels", "is_test":
                np.testing.assert_array_equal(getattr(found, array), getattr(clean, array))
        assert hub.bytes_served == foretold
    put(folder / "train/metadata.csv", b"file_name,label")
    with pytest.raises(InputError, match="refs/convert/parquet"):
        prepare(source, 8, data_dir)


def test_a_stray_folder_beside_the_split_is_not_learnt_as_a_class(tmp_path):
    for seed, side in enumerate(["train", "test", "unsorted"]):
        write_classes(tmp_path / "art" / side, {"cat": 3, "dog": 3}, seed)
    with pytest.raises(InputError, match="others beside them: unsorted"):
        load(tmp_path / "art")


def test_a_number_means_the_class_of_that_name_before_the_one_at_that_index(tmp_path):
    art = write_classes(tmp_path / "art", {"1": 3, "2": 3, "other": 3})
    folder = prepare(Source(folder=art, exclude=[2]), 8, None)
    assert Collection.open(folder).class_names == ["1", "other"]
