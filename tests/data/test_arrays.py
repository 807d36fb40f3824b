import sys

import numpy as np
import pytest

from fclbench.data.collection import Collection
from fclbench.data.prepare import prepare
from fclbench.errors import InputError
from fclbench.spec.source import Source
from fclbench.spec.values import checked

IMAGES = "np.arange(6000 * 4, dtype='<u4').view(np.uint8).reshape(6000, 4, 4)"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load the columns that an expression gives, through a module of the user's."""
    monkeypatch.syspath_prepend(tmp_path)

    def load(columns, function="own_data:load", **source):
        (tmp_path / "own_data.py").write_text(f"import numpy as np\ndef load(): return {columns}")
        try:
            return Collection.open(prepare(Source(function=function, **source), 4, None))
        finally:
            sys.modules.pop("own_data", None)

    return load


def test_the_digits_are_the_same_on_every_machine():
    digits = Collection.open(prepare(Source(function="fclbench.scenarios.digits:load"), 8, None))
    assert digits.pixels.shape == (1_797, 8, 8, 3)
    assert digits.pixels.max() == 255
    assert (digits.pixels == digits.pixels[..., :1]).all()
    assert digits.class_names == list("0123456789")
    assert digits.fingerprint == "a5dbdc238b4b14cfc9da391e6c55d48c371cec8335cd279e5e4f4b8cef5d85fa"


def test_images_keep_their_labels_across_chunks(load):
    collection = load(f"dict(image={IMAGES}, label=np.arange(6000) % 3)", exclude=[0])
    rows = collection.pixels[:, 0, :, 0].copy().view("<u4")[:, 0] // 4
    assert len(np.unique(rows)) == 4_000
    np.testing.assert_array_equal(collection.labels, rows % 3 - 1)


def test_an_edited_module_is_noticed(load):
    assert len(load(f"dict(image={IMAGES}[:2], label=[0, 1])")) == 2
    assert len(load(f"dict(image={IMAGES}[:3], label=[0, 1, 1])")) == 3


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("None", "must return a dict"),
        (f"dict(image={IMAGES})", "Unknown column 'label'"),
        (f"dict(image={IMAGES}, label=[0])", "1 rows for 6,000 images"),
        (f"dict(image={IMAGES}[:1], label=[0.5])", "neither integers nor text"),
        ("dict(image=np.full((1, 4, 4), -0.5), label=[0])", "not normalised"),
    ],
)
def test_columns_of_the_wrong_form_are_refused(load, columns, message):
    with pytest.raises(InputError, match=message):
        load(columns)


@pytest.mark.parametrize("function", ["absent:load", "absent.too:load", "own_data:absent"])
def test_a_function_that_does_not_exist_is_refused(load, function):
    with pytest.raises(InputError, match=function):
        load("{}", function)


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"hub": "a/b", "function": "a:b"},
        {"hub": "../b"},
        {"function": "a"},
        {"function": "a:b", "test_split": "test"},
        {"hub": "a/b", "test_split": "train"},
        {"hub": "a/b", "order": [1]},
        {"hub": "a/b", "task": "style", "order": []},
        {"hub": "a/b", "exclude": [True]},
    ],
)
def test_a_source_that_makes_no_sense_is_refused(values):
    with pytest.raises(InputError):
        checked(Source, values, "data.")
