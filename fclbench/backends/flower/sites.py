"""The transport to real sites, which may be late, gone or unsound."""

import time
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy

from fclbench.backends.flower.arrival import require_finite_reply
from fclbench.backends.flower.post import Post, UnansweredError
from fclbench.backends.flower.transport import FlowerTransport, Gathered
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

    def check(self, call: Call, reply: Reply) -> None:
        require_finite_reply(call, reply)
        super().check(call, reply)

    def gather(self, calls: Sequence[Call]) -> Gathered:
        """When the engine takes a step again, those that answered need not do so twice."""
        now, started = calls[0].now, time.process_time()
        if self._round != (now.task, now.round):
            self._round, self._answered = (now.task, now.round), {}
        keys = {call.client: _key(call) for call in calls}
        replies, unanswered = super().gather(
            [call for call in calls if keys[call.client] not in self._answered]
        )
        if awaited := self._worth_a_wait(calls, unanswered):
            self._post.await_online(awaited, self._patience)
            more, still = super().gather([call for call in calls if call.client in awaited])
            replies |= more
            unanswered = {k: cause for k, cause in (unanswered | still).items() if k not in more}
        self._answered |= {keys[client]: reply for client, reply in replies.items()}
        # Copies, because the server may change an answer in place.
        known = {k: deepcopy(self._answered[key]) for k, key in keys.items() if k not in unanswered}
        self.carrying_seconds += time.process_time() - started
        return known, unanswered

    def _worth_a_wait(
        self, calls: Sequence[Call], unanswered: Mapping[int, UnansweredError]
    ) -> list[int]:
        now = calls[0].now
        gone = [client for client, cause in unanswered.items() if cause.absence == "gone"]
        if now.task_is_over or (now.hook == SCORE and now.round + 1 == self._rounds):
            # The server uses no later answer for this task, so each site is worth one wait.
            gone = [client for client in gone if self._awaited_in.get(client) != now.task]
            self._awaited_in |= dict.fromkeys(gone, now.task)
            return gone
        # If nobody answers, it may be the server's own network.
        return gone if len(gone) == len(calls) and calls[0].made_up_at is None else []


def _key(call: Call) -> Hashable:
    given = (packed.digest for packed in (call.arguments, *call.shared.values()))
    return call.client, call.moment, *given, *call.local.values()
