import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fclbench.results.metrics import accuracy_metrics, disparity

quick = settings(max_examples=50, derandomize=True, deadline=None)
scores = st.floats(0, 1)
matrices = st.integers(2, 6).flatmap(
    lambda tasks: st.tuples(
        *(st.lists(scores, min_size=row + 1, max_size=row + 1) for row in range(tasks))
    )
)


def test_three_tasks_by_hand():
    matrix = [[0.6], [0.9, 0.8], [0.5, 0.7, 0.3]]
    assert accuracy_metrics(matrix, [10, 30, 60], [0.2, 0.4, 0.9]) == pytest.approx(
        {
            "accuracy": (5 + 21 + 18) / 100,
            "average_accuracy": 0.5,
            "bwt": (-0.1 - 0.1) / 2,
            "forgetting": (0.4 + 0.1) / 2,
            "disparity": ((0.09 + 0.01 + 0.16) / 2) ** 0.5,
            "worst_client": 0.2,
        }
    )


def test_forgetting_leaves_out_the_last_task():
    assert accuracy_metrics([[0.9], [0.5, 0.8]], [1, 1], [])["forgetting"] == pytest.approx(0.4)


def test_a_task_that_ends_at_its_best_has_negative_forgetting():
    assert accuracy_metrics([[0.5], [0.7, 0.8]], [1, 1], [])["forgetting"] == pytest.approx(-0.2)


def test_scores_of_tasks_not_yet_learnt_do_not_count():
    square = [[0.6, 1.0, 1.0], [0.9, 0.8, 1.0], [0.5, 0.7, 0.3]]
    triangle = [[0.6], [0.9, 0.8], [0.5, 0.7, 0.3]]
    assert accuracy_metrics(square, [1, 2, 3], []) == accuracy_metrics(triangle, [1, 2, 3], [])


def test_one_task_and_one_client_leave_metrics_undefined():
    assert accuracy_metrics([[0.75]], [4], [0.75]) == {
        "accuracy": 0.75,
        "average_accuracy": 0.75,
        "bwt": None,
        "forgetting": None,
        "disparity": None,
        "worst_client": 0.75,
    }


def test_a_task_without_test_images_takes_no_part():
    with_gap = accuracy_metrics([[None], [None, 0.9], [None, 0.5, 0.8]], [0, 1, 3], [])
    assert with_gap == accuracy_metrics([[0.9], [0.5, 0.8]], [1, 3], [])


@pytest.mark.parametrize(("matrix", "sizes"), [([], []), ([[None], [None, None]], [0, 0])])
def test_nothing_scored_defines_nothing(matrix, sizes):
    assert set(accuracy_metrics(matrix, sizes, [None, None]).values()) == {None}


def test_a_client_with_no_right_answer_counts_but_one_with_no_images_does_not():
    metrics = accuracy_metrics([[0.5]], [2], [0.0, None, 1.0])
    assert metrics["worst_client"] == 0.0
    assert metrics["disparity"] == pytest.approx(0.5**0.5)


@quick
@given(matrices)
def test_forgetting_is_at_least_the_loss_since_each_task_ended(matrix):
    metrics = accuracy_metrics(matrix, [1] * len(matrix), [])
    assert metrics["forgetting"] >= -metrics["bwt"] - 1e-12


@quick
@given(matrices, st.integers(1, 1_000))
def test_tasks_of_one_size_weigh_alike(matrix, size):
    metrics = accuracy_metrics(matrix, [size] * len(matrix), [])
    assert metrics["accuracy"] == pytest.approx(metrics["average_accuracy"])


@quick
@given(st.lists(scores, min_size=2, max_size=20))
def test_disparity_is_numpys_sample_deviation(clients):
    assert disparity([None, *clients]) == pytest.approx(np.std(clients, ddof=1), abs=1e-12)
