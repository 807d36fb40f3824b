"""Trials see training images only."""

import numpy as np
import pytest

import fclbench
from fclbench.data.collection import Collection
from fclbench.data.prepare import prepare
from fclbench.data.validation import prepare_validation
from fclbench.engine.trial import read_trial

SMALL = {"model": "mlp", "image_size": 4, "tasks": 3, "rounds": 1, "memory": 8}


def images(count, seed):
    labels = np.arange(count) % 4
    noise = np.random.default_rng(seed).integers(0, 200, (count, 4, 4, 3))
    return (noise + 15 * labels[:, None, None, None]).astype(np.uint8), labels


def collection(train, test, **columns):
    pixels, labels = map(np.concatenate, zip(train, test, strict=True))
    parts = ["train"] * len(train[1]) + ["test"] * len(test[1])
    data = {"image": pixels, "label": labels, "part": parts, **columns}
    return fclbench.scenario("made", data, split="part", **{key: key for key in columns}, **SMALL)


def validation_of(scenario):
    return Collection.open(prepare_validation(prepare(scenario.source, 4, None), 4))


def test_altering_the_test_images_changes_no_trial_and_no_choice(tmp_path):
    train, found = images(120, 0), []
    # Other images in another number, and then copies of training images under wrong labels.
    for test in images(20, 1), images(48, 2), (train[0][:30], (train[1][:30] + 1) % 4):
        out = tmp_path / str(len(found))
        groups = [f"pair {n // 2}" for n in range(120)] + [""] * len(test[1])
        scenario = collection(train, test, group=groups)
        (outcome,) = fclbench.tune(scenario, "er-fl", trials=4, out=out, workers=1)
        trials = {
            path.relative_to(out): read_trial(path.parent).model_dump(
                include={"seed", "data", "rounds", "state_sha256"}
            )
            for path in out.rglob("trial.json")
        }
        found.append((trials, outcome.tuned.model_dump(exclude={"data_fingerprint"})))
    assert len(found[0][0]) > 4
    assert found[0] == found[1] == found[2]


def test_a_fifth_of_each_class_and_client_is_held_out_of_the_training_images():
    train = images(200, 0)
    rows = validation_of(collection(train, images(40, 1), client=["a"] * 40 + ["b"] * 200))
    assert {each.tobytes() for each in rows.pixels} == {each.tobytes() for each in train[0]}
    assert np.bincount(rows.labels[rows.is_test]).tolist() == [10] * 4
    assert np.bincount(rows.clients[rows.is_test]).tolist() == [8, 32]


def test_groups_and_copies_stay_on_one_side():
    pixels, labels = images(120, 0)
    train = np.concatenate([pixels, pixels[:40]]), np.concatenate([labels, labels[:40]])
    groups = [f"object {n % 60}" for n in range(120)] + [""] * 48
    rows = validation_of(collection(train, images(8, 1), group=groups))
    held, kept = (
        {each.tobytes() for each in rows.pixels[s]} for s in (rows.is_test, ~rows.is_test)
    )
    assert held
    assert held.isdisjoint(kept)
    is_held = [each.tobytes() in held for each in pixels]
    assert is_held[:60] == is_held[60:]


def test_too_few_images_to_hold_any_out_are_refused(tmp_path):
    with pytest.raises(fclbench.InputError, match="too few training images"):
        fclbench.tune(collection(images(8, 0), images(8, 1)), "fedavg", out=tmp_path)
