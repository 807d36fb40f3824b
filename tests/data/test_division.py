import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from fclbench.data.collection import Labelling
from fclbench.data.division import count_tasks, divide
from fclbench.errors import InputError
from fclbench.spec.settings import Settings

quick = hypothesis_settings(max_examples=60, derandomize=True, database=None, deadline=None)
class_sizes = st.lists(st.tuples(st.integers(1, 40), st.integers(1, 12)), min_size=1, max_size=8)
alphas = st.floats(-6, 12).map(lambda power: min(max(10**power, 1e-6), 1e12))
seeds = st.integers(0, 2**32)


def labelling(sizes):
    """Shuffled rows, with so many (training, test) images of each class."""
    cells = np.repeat(np.arange(2 * len(sizes)), np.ravel(sizes))
    labels, is_test = np.divmod(np.random.default_rng(0).permutation(cells), 2)
    names = [str(label) for label in range(len(sizes))]
    groups = np.arange(len(labels))
    return Labelling("toy", names, None, labels, 0 * labels, groups, is_test.astype(bool))


def hands(deal, sizes):
    return [deal(task, client).tolist() for task, client in np.ndindex(sizes.shape)]


@quick
@given(class_sizes, st.integers(1, 30), alphas, seeds)
def test_every_image_is_dealt_once_to_its_own_task_and_side(sizes, clients, alpha, seed):
    rows = labelling(sizes)
    division = divide(rows, Settings(clients=clients, alpha=alpha), seed)
    dealt = []
    for task, client in np.ndindex(division.train_sizes.shape):
        train, test = division.train(task, client), division.test(task, client)
        assert len(train) == division.train_sizes[task, client]
        assert len(test) == division.test_sizes[task, client]
        assert train.dtype == test.dtype == np.int64
        assert rows.is_test[test].all()
        assert not rows.is_test[train].any()
        assert division.classes[task, rows.labels[np.r_[train, test]]].all()
        dealt += [*train, *test]
    assert sorted(dealt) == list(range(len(rows)))


@quick
@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 30), alphas, seeds)
def test_test_images_are_dealt_in_the_training_proportions(train, test, clients, alpha, seed):
    division = divide(labelling([(train, test)]), Settings(clients=clients, alpha=alpha), seed)
    gap = np.abs(division.train_sizes / train - division.test_sizes / test)
    assert (gap <= 1 / train + 1 / test).all()


@pytest.mark.parametrize("alpha", [1e-6, 1, 1e12])
def test_a_lone_image_goes_to_every_client_equally_often(alpha):
    rows, settings = labelling([(1, 1)]), Settings(clients=4, alpha=alpha)
    counts = sum(divide(rows, settings, seed).train_sizes[0] for seed in range(600))
    assert np.abs(counts - 150).max() < 40


@pytest.mark.parametrize("alpha", [0.05, 1, 10])
def test_shares_have_the_variance_of_a_dirichlet(alpha):
    rows, settings = labelling([(500, 1)] * 100), Settings(tasks=100, clients=5, alpha=alpha)
    shares = np.stack([divide(rows, settings, seed).train_sizes / 500 for seed in range(4)])
    assert shares.var() == pytest.approx(0.2 * 0.8 / (5 * alpha + 1), rel=0.15)


def test_extreme_alphas_give_a_class_to_one_client_or_evenly_to_all():
    rows = labelling([(100, 20)] * 5)
    assert (divide(rows, Settings(clients=4, alpha=1e-6), 0).train_sizes.max(axis=1) == 100).all()
    assert (divide(rows, Settings(clients=4, alpha=1e12), 0).train_sizes == 25).all()


@pytest.mark.parametrize("alpha", [1e-6, 0.05, 1, 1e12])
def test_a_hundred_thousand_clients_are_quick(alpha):
    start = time.process_time()
    division = divide(labelling([(500, 100)] * 10), Settings(clients=100_000, alpha=alpha), 0)
    assert time.process_time() - start < 2
    assert division.train_sizes.sum() == 5_000
    assert division.test_sizes.sum() == 1_000


def test_the_seed_decides_the_partition():
    rows = labelling([(50, 10)] * 4)
    first, again, other = (divide(rows, Settings(), seed) for seed in (0, 0, 1))
    assert hands(first.train, first.train_sizes) == hands(again.train, again.train_sizes)
    assert hands(first.train, first.train_sizes) != hands(other.train, other.train_sizes)


def test_max_train_is_fair_ignores_the_seed_and_moves_no_test_image():
    rows = labelling([(60, 9), (30, 9), (10, 9)])
    whole = divide(rows, Settings(tasks=1), 0)
    parts = [divide(rows, Settings(tasks=1, max_train=20), seed) for seed in (0, 1)]
    first, second = (np.sort(np.concatenate([p.train(0, k) for k in range(3)])) for p in parts)
    assert first.tolist() == second.tolist()
    assert np.bincount(rows.labels[first]).tolist() == [12, 6, 2]
    assert hands(parts[0].test, whole.test_sizes) == hands(whole.test, whole.test_sizes)


def test_classes_form_tasks_in_index_order():
    division = divide(labelling([(5, 2)] * 5), Settings(tasks=3), 0)
    assert [np.flatnonzero(own).tolist() for own in division.classes] == [[0, 1], [2, 3], [4]]
    assert division.task_names == ["classes 0-1", "classes 2-3", "class 4"]


@pytest.mark.parametrize(("classes", "tasks"), [(1, 1), (3, 3), (12, 5)])
def test_by_default_there_are_five_tasks_or_one_per_class(classes, tasks):
    assert count_tasks(labelling([(5, 2)] * classes), Settings()) == tasks


def test_a_task_column_gives_all_its_values_or_the_first():
    rows = labelling([(5, 2)] * 3)
    rows = replace(rows, task_names=["late", "middle", "early"], tasks=2 - rows.labels)
    assert count_tasks(rows, Settings()) == 3
    division = divide(rows, Settings(tasks=2), 0)
    assert division.task_names == ["late", "middle"]
    assert division.classes.tolist() == [[False, False, True], [False, True, False]]
    with pytest.raises(InputError, match="at most 3"):
        count_tasks(rows, Settings(tasks=4))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([(5, 2)], "only 1 classes"),
        ([(5, 2), (5, 0)], "Task 2 .* 0 test"),
        ([(0, 2), (5, 2)], "Task 1 .* 0 training"),
        ([(5, 2), (0, 0)], "0 training and 0 test"),
    ],
)
def test_tasks_that_cannot_be_formed_are_refused(sizes, message):
    with pytest.raises(InputError, match=message):
        count_tasks(labelling(sizes), Settings(tasks=2))
