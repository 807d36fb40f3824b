"""Our metrics against Avalanche's, on the same predictions."""

from statistics import fmean

import pytest
import torch

from fclbench.results.metrics import accuracy_metrics

SIZES = [40, 7, 130, 23]


@pytest.fixture(scope="module")
def avalanche():
    from avalanche.evaluation import metrics

    return metrics


@pytest.fixture(params=range(3))
def answers(request):
    """At each task's end, the predictions and the labels of every task so far."""
    generator = torch.Generator().manual_seed(request.param)
    return [
        [torch.randint(2, (2, size), generator=generator) for size in SIZES[: end + 1]]
        for end in range(len(SIZES))
    ]


@pytest.fixture
def matrix(answers):
    return [[(guess == label).double().mean().item() for guess, label in row] for row in answers]


def mean_change(metric, matrix, reference):
    """Avalanche's mean over the old tasks, from each one's `reference` score to its last."""
    for task in range(len(matrix) - 1):
        metric.update(task, reference([row[task] for row in matrix[task:-1]]), initial=True)
        metric.update(task, matrix[-1][task])
    return fmean(metric.result().values())


def test_accuracy_is_the_stream_accuracy(avalanche, answers, matrix):
    stream = avalanche.Accuracy()
    for guess, label in answers[-1]:
        stream.update(guess, label)
    assert accuracy_metrics(matrix, SIZES, [])["accuracy"] == pytest.approx(stream.result())


def test_average_accuracy_is_the_mean_over_tasks(avalanche, answers, matrix):
    by_task = avalanche.TaskAwareAccuracy()
    for task, (guess, label) in enumerate(answers[-1]):
        by_task.update(guess, label, task)
    theirs = fmean(by_task.result().values())
    assert accuracy_metrics(matrix, SIZES, [])["average_accuracy"] == pytest.approx(theirs)


def test_bwt_is_their_bwt_and_the_negative_of_their_forgetting(avalanche, matrix):
    def first(history):
        return history[0]

    ours = accuracy_metrics(matrix, SIZES, [])["bwt"]
    assert ours == pytest.approx(mean_change(avalanche.BWT(), matrix, first))
    assert ours == pytest.approx(-mean_change(avalanche.Forgetting(), matrix, first))


def test_forgetting_is_theirs_counted_from_the_peak(avalanche, matrix):
    theirs = mean_change(avalanche.Forgetting(), matrix, max)
    assert accuracy_metrics(matrix, SIZES, [])["forgetting"] == pytest.approx(theirs)
