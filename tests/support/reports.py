"""Records with all that a report draws, and a look into its page."""

import html
import re

from fclbench.results.record import Round
from support.records import make_record

HOSTILE = "<script>alert(1)</script>$\\x$"


def scored_rounds(accuracy, tasks=2, every=1, queue=None):
    """Five rounds a task, in which the accuracy rises by a point a round to `accuracy`."""
    rounds = []
    for task in range(tasks):
        for number in range(5):
            score = accuracy - 0.01 * (4 - number)
            scores = {"accuracy": score, "accuracies": [0.1] * task + [0.9], "disparity": 0.05}
            log = {f"queue.{past}": {"0": queue, "1": None} for past in range(task) if queue}
            is_scored = number == 4 or every == 1
            rounds.append(
                Round(task=task, round=number, losses={}, log=log, **(scores if is_scored else {}))
            )
    return rounds


def full_record(strategy="fedavg", seed=0, accuracy=0.65, queue=None, **fields):
    fields.setdefault("rounds", scored_rounds(accuracy, queue=queue))
    return make_record(strategy, seed, accuracy=accuracy, **fields)


def chart_names(page):
    return re.findall(r'data-chart="([^"]+)"', page)


def commands(page):
    return [html.unescape(each) for each in re.findall(r"<pre><code>(.*?)</code>", page)]
