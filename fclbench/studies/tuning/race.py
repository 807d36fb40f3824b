"""The one rule by which trials stop early: successive halving at the ends of tasks."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

DEFAULTS = 0
"""The first trial. It always runs to the end, so no choice is worse on validation images."""

# Once so many fifths of the tasks are done, this share of all trials goes on.
_CUTS = {1: 0.5, 2: 0.25, 3: 0.125}
_FEWEST_TASKS = 2  # In the first there is nothing to forget, so most settings have not acted.
_FEWEST_KEPT = 2
# A learner that keeps only its latest task knows about as much at the end as early on.
# Well under that, it has stopped learning too.
_COLLAPSED = 0.5


class Stage(NamedTuple):
    trials: int
    """How many take part."""
    tasks: int
    """How many tasks they have done at its end."""


def schedule(trials: int, tasks: int) -> list[Stage]:
    stages, taking_part = [], trials
    cuts = {max(math.ceil(at * tasks / 5), _FEWEST_TASKS): kept for at, kept in _CUTS.items()}
    for end, kept in cuts.items():
        if end < tasks:
            stages.append(Stage(taking_part, end))
            taking_part = min(max(math.ceil(kept * trials), _FEWEST_KEPT), trials)
    return [*stages, Stage(taking_part, tasks)]


def share_of_cost(stages: Sequence[Stage]) -> float:
    """Of running every trial to the end, if none diverges and the defaults are among the best."""
    starts = [0, *(stage.tasks for stage in stages[:-1])]
    done = sum(s.trials * (s.tasks - start) for s, start in zip(stages, starts, strict=True))
    return done / (stages[0].trials * stages[-1].tasks)


class Race:
    """A stage is judged only when all its trials are in, so their order and timing do not count."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, self.stage = stages, 0
        self.due = list(range(stages[0].trials))
        """The trials that are to run the present stage; none once the race is over."""
        self.finishers: dict[int, float] = {}
        """The final accuracies, the best first."""
        self._beaten: dict[int, float] = {}
        """What each stopped trial knew: its accuracy times the tasks that it had done."""

    def report(self, accuracies: Mapping[int, float | None]) -> None:
        """Take each due trial's accuracy at the stage's end, or None if it diverged."""
        scored = {trial: score for trial, score in accuracies.items() if score is not None}
        if self.stage + 1 == len(self.stages):
            self.due, self.finishers = [], _best_first(self.finishers | scored)
        else:
            self._cut(scored)
        if not self.due and self._leaders_have_failed():
            self.stage, self.due, self._beaten = 0, sorted(self._beaten), {}

    def _cut(self, scored: Mapping[int, float]) -> None:
        tasks = self.stages[self.stage].tasks
        self.stage += 1
        kept = {DEFAULTS, *list(_best_first(scored))[: self.stages[self.stage].trials]}
        self.due = sorted(scored.keys() & kept)
        self._beaten |= {trial: scored[trial] * tasks for trial in scored.keys() - kept}

    def _leaders_have_failed(self) -> bool:
        """Whether all diverged, or the best knows far less than a trial that they beat."""
        if not self.finishers:
            return True
        known = max(self.finishers.values()) * self.stages[-1].tasks
        return any(known < _COLLAPSED * theirs for theirs in self._beaten.values())


def _best_first(scores: Mapping[int, float]) -> dict[int, float]:
    return {trial: scores[trial] for trial in sorted(scores, key=lambda t: (-scores[t], t))}
