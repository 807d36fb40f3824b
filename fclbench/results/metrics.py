"""Accuracy, forgetting and fairness, from a run's scores.

`matrix[j][i]` is the accuracy on task i at the end of task j, or None where task i has no test
images. Such tasks, and clients without test images, take no part. What is undefined is None.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

Scores = Sequence[float | None]


def accuracy_metrics(
    matrix: Sequence[Scores], test_sizes: Sequence[int], client_accuracy: Scores
) -> dict[str, float | None]:
    """Every metric that is made from accuracies, by its name in the record."""
    final = matrix[-1][: len(matrix)] if matrix else []
    # Each task's scores, from its own end to the last task's. The last task has no past to lose.
    histories = [
        _defined(row[task] for row in matrix[task:])
        for task, score in enumerate(final[:-1])
        if score is not None and matrix[task][task] is not None
    ]
    return {
        "accuracy": _pooled(final, test_sizes),
        "average_accuracy": _mean(_defined(final)),
        "bwt": _mean([history[-1] - history[0] for history in histories]),
        "forgetting": _mean([max(history[:-1]) - history[-1] for history in histories]),
        "disparity": disparity(client_accuracy),
        "worst_client": min(_defined(client_accuracy), default=None),
    }


def balanced_accuracy(class_accuracy: Scores) -> float | None:
    """The mean of the classes' accuracies, in which a rare class counts as much as any."""
    return _mean(_defined(class_accuracy))


def disparity(client_accuracy: Scores) -> float | None:
    """The sample standard deviation of the clients' accuracies."""
    scores = _defined(client_accuracy)
    return stdev(scores) if len(scores) > 1 else None


def _pooled(scores: Scores, sizes: Sequence[int]) -> float | None:
    """Correct over all, across the tasks scored so far."""
    weights = [sizes[task] for task, score in enumerate(scores) if score is not None]
    return fmean(_defined(scores), weights) if any(weights) else None


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _defined(scores: Iterable[float | None]) -> list[float]:
    return [score for score in scores if score is not None]
