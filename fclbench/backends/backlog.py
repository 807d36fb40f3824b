"""The runs that wait for a worker, and which of those that end badly get another attempt."""

from collections import deque
from dataclasses import dataclass

from filelock import Timeout

from fclbench.backends.attempt import give_up
from fclbench.backends.children import ChildDiedError
from fclbench.engine.failures import describe
from fclbench.engine.job import Job
from fclbench.results.record import Record
from fclbench.terminal import say
from fclbench.text import printable

_DEATHS_PER_RUN = 3

Outcome = Record | Exception


@dataclass(eq=False)
class Run:
    job: Job
    deaths: int = 0
    waits_for_lock: bool = False
    workers_at_start: int = 1
    """How many the executor had, among all runs, when this one last started."""


class Backlog(deque[Run]):
    def settle(self, run: Run, outcome: Outcome) -> Record | None:
        """The run's record, or None if it is back among those that wait."""
        if isinstance(outcome, Record):
            return outcome
        if isinstance(outcome, Timeout):
            # Another command has it. Do the other runs first, then wait for its record.
            if not run.waits_for_lock:
                say(f"{printable(run.job.spec.label)}: waiting for another command that runs it.")
            run.waits_for_lock = True
            self.append(run)
            return None
        run.deaths += 1
        if isinstance(outcome, ChildDiedError) and run.deaths < _DEATHS_PER_RUN:
            self.appendleft(run)
            return None
        return give_up(run.job, describe(outcome))
