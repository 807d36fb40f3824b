import numpy as np
import pytest
import torch
from PIL import Image

from fclbench import Strategy
from fclbench.data import decoding
from fclbench.data.collection import Collection
from fclbench.data.prepare import prepare
from fclbench.errors import InputError
from fclbench.spec.scenario import scenario
from fclbench.studies.plan import Contest, Entrant, jobs
from support.hub import encode

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 6, 8, 3), np.uint8)
VECTORS = np.random.default_rng(0).normal(size=(20, 7)).astype(np.float32)
LABELS = ["cat", "dog"] * 10
FORMS = {
    "channels first": torch.from_numpy(PIXELS).permute(0, 3, 1, 2),
    "floats": (torch.from_numpy(PIXELS) / 255).requires_grad_(),
    "list of tensors": list(torch.from_numpy(PIXELS)),
    "Pillow": [Image.fromarray(each) for each in PIXELS],
    "files' contents": [encode(Image.fromarray(each)) for each in PIXELS],
}


def load(data, **keys):
    return Collection.open(prepare(scenario("pets", data, **keys).source, 4, None))


@pytest.fixture
def clean():
    return load({"image": PIXELS, "label": LABELS})


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_images_is_the_same_collection(clean, form):
    assert load({"image": FORMS[form], "label": LABELS}).fingerprint == clean.fingerprint


def test_a_dataset_is_the_same_collection_in_processes_too(clean, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(decoding, "WORTH_PROCESSES_BYTES", 0)
    FORMS["Pillow"][0].save(tmp_path / "0.png")
    features = {"img": datasets.Image(), "kind": datasets.ClassLabel(names=["cat", "dog"])}
    columns = {"img": [str(tmp_path / "0.png"), *FORMS["files' contents"][1:]], "kind": LABELS}
    data = datasets.Dataset.from_dict(columns, datasets.Features(features)).shuffle(0)
    assert load(data, image="img", label="kind").fingerprint == clean.fingerprint

    vectors = datasets.Dataset.from_dict({"image": VECTORS.tolist(), "label": LABELS})
    assert load(vectors).fingerprint == load({"image": VECTORS, "label": LABELS}).fingerprint


def test_an_array_changed_in_place_is_noticed():
    data = {"image": PIXELS.copy(), "label": LABELS}
    before = load(data).fingerprint
    data["image"][3, 0, 0] += 1
    assert load(data).fingerprint != before


def job_of(tmp_path, overrides=None, **keys):
    data = {"x": torch.from_numpy(VECTORS).double(), "label": LABELS, "site": [7] * 8 + [9] * 12}
    made = scenario("vectors", data, image="x", client="site", **keys)
    written = made.profiles["quick"] | (overrides or {})
    entrants = [Entrant("fedavg", Strategy, {})]
    contest = Contest(made, "quick", made.settings(written), (), entrants, [0], frozenset(written))
    return jobs(contest, None, tmp_path, "cpu")[0]


def test_feature_vectors_are_stored_as_they_are_and_decide_the_settings(tmp_path):
    job = job_of(tmp_path, rounds=2)
    collection, settings = Collection.open(job.data), job.spec.settings
    assert collection.pixels.dtype == np.float32
    assert sorted(collection.pixels.tolist()) == sorted(VECTORS.tolist())
    assert collection.client_names == ["7", "9"]
    assert (settings.model, settings.inputs, settings.clients, settings.rounds) == ("mlp", 7, 2, 2)


@pytest.mark.parametrize(
    "overrides", [{"augment": True}, {"model": "cnn4"}, {"image_size": 32}, {"inputs": 3}]
)
def test_settings_that_feature_vectors_cannot_obey_are_refused(tmp_path, overrides):
    with pytest.raises(InputError, match="feature vectors"):
        job_of(tmp_path, overrides)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (PIXELS, "mapping of columns"),
        ({"x": PIXELS, "label": LABELS}, "Unknown column 'image'"),
        ({"image": PIXELS, "label": "cat"}, "a list of rows"),
        ({"image": PIXELS, "label": [None, *LABELS[1:]]}, "no value in row 0"),
        ({"image": PIXELS[:3], "label": ["cat", np.nan, ""]}, "no value in row 1, row 2"),
        ({"image": iter(PIXELS), "label": LABELS}, "a list of rows"),
        ({"image": PIXELS[:0], "label": np.array([], int)}, "No image"),
        ({"image": PIXELS.astype(float), "label": LABELS}, "floats from 0 to 1"),
        ({"image": np.zeros((20, 5, 5, 5)), "label": LABELS}, "is no image"),
        ({"image": [[1.0], [1.0, 2.0]], "label": [0, 1]}, "equally many"),
        ({"image": [[1.0], [np.nan]], "label": [0, 1]}, "NaN or infinity in row 1"),
        ({"image": ["absent.png"], "label": [0]}, r"absent\.png\): no such file"),
    ],
)
def test_data_of_the_wrong_form_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        load(data)


def test_a_row_without_a_group_is_one_by_itself():
    data = {"image": PIXELS[:4], "label": LABELS[:4], "object": ["vase", None, np.nan, "vase"]}
    source = scenario("mine", data, group="object").source
    assert sorted(np.bincount(Collection.open(prepare(source, 4, None)).groups)) == [1, 1, 2]


def test_a_dataset_that_is_no_single_table_is_refused():
    from datasets import Dataset

    dataset = Dataset.from_dict({"image": np.eye(4), "label": [0, 1, 0, 1]})
    with pytest.raises(InputError, match="several splits"):
        load(dataset.train_test_split())
    with pytest.raises(InputError, match="IterableDataset"):
        load(dataset.to_iterable_dataset())
