"""The transport to real sites, which may be late or gone."""

import time
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy

from fclbench.backends.flower.post import Post, UnansweredError
from fclbench.backends.flower.transport import FlowerTransport
from fclbench.engine.host import SCORE
from fclbench.engine.job import Job
from fclbench.federation.transport import AbsentError, Call, Reply
from fclbench.terminal import say
from fclbench.text import printable


class SiteTransport(FlowerTransport):
    """A site that gives no usable reply is reported, and the engine goes on without it."""

    def __init__(self, job: Job, post: Post, terms: str, names: list[str], patience: float) -> None:
        super().__init__(job, post, terms, at_once=len(names))
        self._names, self._patience, self._rounds = names, patience, job.spec.settings.rounds
        self._awaited_in: dict[int, int] = {}
        self._round: tuple[int, int] | None = None
        self._answered: dict[Hashable, Reply] = {}
        self.carrying_seconds = 0.0
        """This process's processor time in here, which is no part of learning."""

    def without(self, unanswered: Mapping[int, UnansweredError]) -> BaseException:
        for client, cause in sorted(unanswered.items()):
            say(printable(f"Going on without {self._names[client]} ({cause.absence}): {cause}"))
        return AbsentError({client: cause.absence for client, cause in unanswered.items()})

    def gather(self, calls: Sequence[Call]) -> tuple[dict[int, Reply], dict[int, UnansweredError]]:
        """When the engine takes a step again, those that answered need not do so twice."""
        at, started = calls[0].moment, time.process_time()
        if self._round != (at.task, at.round):
            self._round, self._answered = (at.task, at.round), {}
        keys = {call.client: _key(call) for call in calls}
        due = [call for call in calls if keys[call.client] not in self._answered]
        if at.task_is_over or (at.hook == SCORE and at.round + 1 == self._rounds):
            # What a site misses now never recurs, so it is worth one wait.
            not_yet = [call.client for call in due if self._awaited_in.get(call.client) != at.task]
            self._awaited_in |= dict.fromkeys(not_yet, at.task)
            self._post.await_online(not_yet, self._patience)
        replies, unanswered = super().gather(due)
        if sum(cause.absence == "gone" for cause in unanswered.values()) == len(calls):
            self._post.await_online(unanswered, self._patience)  # It may be the server's network.
            replies, unanswered = super().gather(due)
        self._answered |= {keys[client]: reply for client, reply in replies.items()}
        # Copies, because the server may change an answer in place.
        known = {k: deepcopy(self._answered[key]) for k, key in keys.items() if k not in unanswered}
        self.carrying_seconds += time.process_time() - started
        return known, unanswered


def _key(call: Call) -> Hashable:
    given = (packed.digest for packed in (call.arguments, *call.shared.values()))
    return call.client, call.moment, *given, *call.local.values()
