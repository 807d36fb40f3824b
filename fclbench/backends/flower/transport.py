"""The server's side of a call over Flower."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from flwr.app import MessageType, RecordDict

from fclbench.backends.flower.arrival import NotFiniteError, require_sound
from fclbench.backends.flower.post import Post, UnansweredError
from fclbench.backends.flower.wire import ANSWER, ARGUMENTS, Request, Response, parcels_of
from fclbench.engine.failures import RemoteError
from fclbench.engine.host import SCORE
from fclbench.engine.job import Job
from fclbench.federation.packing import Packed
from fclbench.federation.transport import Call, Reply
from fclbench.measure.energy import Charge
from fclbench.results.record import Absence, Carried

_SMALLER_THAN_A_REQUEST = 256

Gathered = tuple[dict[int, Reply], dict[int, UnansweredError]]


class FlowerTransport:
    """Every client must answer, as on one machine.

    A client gets only the shared state that it uses, and each version once. What it will use is
    guessed from the last call of the same method. If it needs more, it says so and is asked again.
    """

    def __init__(self, job: Job, post: Post, terms: str, at_once: int) -> None:
        self._strategy, self._census = job.strategy, job.census()
        self._post, self._terms, self._at_once = post, terms, at_once
        self._carried_before = post.carried
        self._delivered: defaultdict[int, set[str]] = defaultdict(set)
        self._used: defaultdict[str, set[str]] = defaultdict(lambda: {"weights"})
        self.cpu_seconds, self.charge = 0.0, Charge()

    @property
    def carried(self) -> Carried:
        now, before = self._post.carried, self._carried_before
        return Carried(now.up - before.up, now.down - before.down)

    def carry(self, calls: Sequence[Call], workers: int) -> Iterator[Reply]:
        for start in range(0, len(calls), self._at_once):
            batch = calls[start : start + self._at_once]
            replies, unanswered = self.gather(batch)
            if unanswered:
                raise self.without(unanswered)
            for call in batch:
                yield replies.pop(call.client)

    def close(self) -> None:
        pass

    def without(self, unanswered: Mapping[int, UnansweredError]) -> BaseException:
        return RemoteError(str(unanswered[min(unanswered)]))

    def check(self, call: Call, reply: Reply) -> None:
        """Numbers need not be finite here, so that a run diverges as it does in one process."""
        require_sound(call, reply, self._strategy, self._census)

    def gather(self, calls: Sequence[Call]) -> Gathered:
        replies, unanswered = {}, {}
        waiting = {call.client: call for call in calls}
        wanted = {call.client: set(self._used[call.moment.hook]) for call in calls}
        needed: defaultdict[int, set[str]] = defaultdict(set)
        as_bytes = cache(Packed.to_bytes)  # Once for all clients.
        while waiting:
            contents = {}
            for client, call in waiting.items():
                parcels = self._parcels(call, wanted[client])
                contents[client] = self._request(call).with_parcels(
                    {name: as_bytes(packed) for name, packed in parcels.items()}
                )
            kind = MessageType.EVALUATE if calls[0].moment.hook == SCORE else MessageType.TRAIN
            for client, outcome in self._post.exchange(kind, contents).items():
                call = waiting.pop(client)
                try:
                    opened = self._open(call, outcome, needed[client])
                except UnansweredError as error:
                    unanswered[client] = error
                    self._delivered[client].clear()  # Who knows what arrived.
                    continue
                if isinstance(opened, Reply):
                    replies[client] = opened
                else:
                    self._delivered[client].discard(call.shared[opened].digest)
                    needed[client].add(opened)
                    wanted[client].add(opened)
                    waiting[client] = call
        if replies:
            touched = (set(reply.touched) for reply in replies.values())
            self._used[calls[0].moment.hook] = set.intersection(*touched)
        return replies, unanswered

    def _request(self, call: Call) -> Request:
        shared = {name: packed.digest for name, packed in call.shared.items()}
        return Request(
            terms=self._terms,
            client=call.client,
            moment=call.moment,
            made_up_at=call.made_up_at,
            local=call.local,
            shared=shared,
        )

    def _parcels(self, call: Call, wanted: set[str]) -> dict[str, Packed]:
        delivered, parcels = self._delivered[call.client], {ARGUMENTS: call.arguments}
        delivered &= {packed.digest for packed in call.shared.values()}
        for name, packed in call.shared.items():
            is_due = name in wanted or packed.nbytes < _SMALLER_THAN_A_REQUEST
            if is_due and packed.digest not in delivered:
                parcels[name] = packed
                delivered.add(packed.digest)
        return parcels

    def _open(
        self, call: Call, outcome: RecordDict | UnansweredError, needed: set[str]
    ) -> Reply | str:
        """The reply, or the name of the shared field that the client needs first."""
        if isinstance(outcome, UnansweredError):
            raise outcome
        try:
            response = Response.of(outcome)
            if response.failure is not None:
                raise UnansweredError("failed", response.failure)
            if response.needs in call.shared.keys() - needed:
                return str(response.needs)
            return self._reply(call, response, parcels_of(outcome)[ANSWER])
        except UnansweredError:
            raise
        except Exception as error:  # Bytes from another party can trip any reader.
            refusal = f"The answer of `{call.moment.hook}` was refused: {error!s:.200}."
            absence: Absence = "not finite" if isinstance(error, NotFiniteError) else "malformed"
            raise UnansweredError(absence, refusal) from None

    def _reply(self, call: Call, response: Response, answer: Packed) -> Reply:
        costs = response.cpu_seconds, response.train_images
        reply = Reply(answer, response.local, response.touched, response.log, *costs)
        self.check(call, reply)
        self.cpu_seconds += response.cpu_seconds
        if call.moment.hook != SCORE:
            self.charge += response.charge
        return reply
