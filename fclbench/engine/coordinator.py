"""The server's side of a run: its hooks, its state, and the one channel to the clients."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch

from fclbench.engine.failures import DivergedError, RemoteError
from fclbench.engine.host import SCORE
from fclbench.engine.journal import Journal
from fclbench.engine.runtime import default_modes, seed_globals
from fclbench.engine.venue import Venue
from fclbench.errors import StrategyError
from fclbench.federation.packing import Packed
from fclbench.federation.party import Moment
from fclbench.federation.scratch import tensors_of
from fclbench.federation.server import Server
from fclbench.federation.state import Field, State
from fclbench.federation.strategy import Strategy
from fclbench.federation.transport import AbsentError, Call, Reply, Transport
from fclbench.measure.scores import Scores, scoring_groups
from fclbench.results.record import Absence, Round
from fclbench.spec.hyper import declared
from fclbench.spec.seeds import stream_seed

Outcome = TypeVar("Outcome")


class Coordinator:
    def __init__(self, venue: Venue, transport: Transport, journal: Journal) -> None:
        self._job, self._census = venue.job, venue.job.census()
        self._transport, self._journal = transport, journal
        # Its own scratch networks, or a call in this process would overwrite the server's.
        self._bench = replace(venue.bench)
        self.fields = declared(venue.job.strategy, Field)
        self.state = {name: venue.shelf.get(digest) for name, digest in journal.server.items()}
        if not self.state:
            self._commit(self._first_state())
        self.workers = 1
        self._repeats: Counter[str] = Counter()
        self._latest = _Answers(iter(()))

    def learn(self, entry: Round, hooks: list[str]) -> None:
        """Run a round's hooks on the server, and write what they log into its entry."""
        self._repeats.clear()
        sizes = self._census.data.client_sizes[entry.task]
        for name in hooks:
            before = self.state["weights"]
            unprepared = {} if name == "begin_task" else self._journal.unprepared
            self._among_the_present(entry, sizes, unprepared, partial(self._run_hook, entry, name))
            if name == "begin_task":
                self._journal.unprepared = dict(entry.absent)
            after = self.state["weights"]
            if None in entry.losses.values() or not (after is before or _is_finite(after)):
                raise DivergedError("the loss or the weights are no longer finite")

    def score(self, entry: Round) -> Scores:
        """Score every client on all tasks so far. It changes no state and is charged to nobody."""
        sizes = self._census.test_sizes[: entry.task + 1].sum(0).tolist()
        return self._among_the_present(entry, sizes, {}, partial(self._score, entry))

    def _among_the_present(
        self,
        entry: Round,
        sizes: list[int],
        absent: dict[int, Absence],
        step: Callable[[list[int], Set[int]], Outcome],
    ) -> Outcome:
        """Take a step again without the clients that fail it, as if they had no images.

        Every strategy copes with such a client, and none would with an answer that is missing.
        """
        while True:
            if absent:
                entry.absent |= absent
                sizes = [0 if client in absent else size for client, size in enumerate(sizes)]
                if not any(sizes):
                    raise _for_lack_of_sites(absent.values())
            state, repeats = dict(self.state), self._repeats.copy()
            undo = self._journal.mark()
            try:
                return step(sizes, absent.keys())
            except AbsentError as error:
                undo()
                self.state, self._repeats, self._latest = state, repeats, _Answers(iter(()))
                absent = absent | error.absent

    def _score(self, entry: Round, sizes: list[int], absent: Set[int]) -> Scores:
        total = self._census.test_sizes[: entry.task + 1].copy()
        total[:, list(absent)] = 0
        moment = Moment(entry.task, entry.round, SCORE)
        groups = scoring_groups(self._job.strategy, sizes, apart=self._job.backend == "flower")
        calls = [
            self._call(group[0], moment, Packed.of(((group,), {})), sum(sizes[k] for k in group))
            for group in groups
        ]
        scores, predictor = Scores(total, len(self._census.data.class_names)), set()
        for group, reply in zip(groups, self._transport.carry(calls, self.workers), strict=True):
            counts = reply.answer.view(torch.device("cpu"))
            if counts is None:
                raise DivergedError("the model's scores are not numbers")
            scores.add(group, counts)
            predictor.update(reply.touched)
        self._journal.predictor = sorted(predictor)
        return scores

    def _first_state(self) -> dict[str, Packed]:
        bench = self._bench
        seed_globals(stream_seed(bench.seed, "first state"), bench.device)
        state = {n: f.pack(f.initial()) for n, f in self.fields.items() if f.home != "local"}
        return state | {"weights": Packed.of(tensors_of(bench.pristine))}

    def _commit(self, changed: dict[str, Packed]) -> None:
        self.state |= changed
        self._journal.server |= {name: packed.digest for name, packed in changed.items()}

    def _run_hook(self, entry: Round, name: str, sizes: list[int], absent: Set[int]) -> None:
        bench, job = self._bench, self._job
        state = State("server", lambda field: self.state[field.name], bench.device)
        strategy = job.strategy(job.spec.strategy_settings, state)

        def ask(method: Callable[..., Any], clients: list[int], arguments: Any) -> Iterator[Any]:
            self._latest.finish()
            called = _name_of(method, strategy)
            if clients and not 0 <= clients[0] <= clients[-1] < len(sizes):
                raise StrategyError(f"server.ask takes clients from 0 to {len(sizes) - 1}.")
            self._commit(state.packed("shared"))
            is_over = name in ("_consolidate", "end_task")
            moment = Moment(entry.task, entry.round, called, self._repeats[called], is_over)
            self._repeats[called] += 1
            packed = Packed.of(arguments)
            calls = [self._call(k, moment, packed, sizes[k]) for k in clients if k not in absent]
            self._latest = _Answers(self._answers(entry, calls))
            return self._latest

        moment = Moment(entry.task, entry.round, name)
        server = Server(bench, moment, strategy._global_weights, list(sizes), ask)
        seed_globals(server.seed_for("global"), bench.device)
        started = time.process_time()
        getattr(strategy, name)(server)
        self._latest.finish()
        self._journal.learning_cpu_seconds += time.process_time() - started
        self._journal.train_images += server.images_trained
        _write_log(entry, "server", server.logged)
        self._commit(state.packed("shared", "central"))

    def _call(self, client: int, moment: Moment, arguments: Packed, effort: int) -> Call:
        shared = {n: self.state[n] for n, field in self.fields.items() if field.home == "shared"}
        return Call(
            client, moment, arguments, self._journal.clients.get(client, {}), shared, effort
        )

    def _answers(self, entry: Round, calls: list[Call]) -> Iterator[Any]:
        replies = self._transport.carry(calls, self.workers)
        for call in calls:
            started = time.process_time()
            with default_modes(self._bench.device):
                reply = next(replies)
            # A call in this process has moved the global generators, and one elsewhere has not.
            seed = stream_seed(self._bench.seed, "answered", call.client, repr(call.moment))
            seed_globals(seed, self._bench.device)
            self._accept(entry, call, reply)
            # Carrying a call is no part of learning, and a call in this process is counted once.
            self._journal.learning_cpu_seconds -= time.process_time() - started
            yield reply.answer.view(self._bench.device)

    def _accept(self, entry: Round, call: Call, reply: Reply) -> None:
        journal = self._journal
        if reply.local:
            journal.clients[call.client] = reply.local
        journal.traffic.count(call, reply)
        journal.learning_cpu_seconds += reply.cpu_seconds
        journal.train_images += reply.train_images
        log = dict(reply.log)
        if "loss" in log:
            entry.losses[call.client] = _finite(log.pop("loss"))
        _write_log(entry, str(call.client), log)


class _Answers(Iterator[Any]):
    """Answers that arrive as they are read, unless the server moves on before it has read them."""

    def __init__(self, arriving: Iterator[Any]) -> None:
        self._arriving, self._kept = self._watch(arriving), deque[Any]()
        self._failure: BaseException | None = None

    def __next__(self) -> Any:
        return self._kept.popleft() if self._kept else next(self._arriving)

    def finish(self) -> None:
        """Raises a failure again if the server caught it: the later clients have not run."""
        self._kept.extend(self._arriving)
        if self._failure is not None:
            raise self._failure

    def _watch(self, arriving: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from arriving
        except BaseException as failure:
            self._failure = failure
            raise


def _for_lack_of_sites(causes: Iterable[Absence]) -> Exception:
    if (distinct := sorted(set(causes))) == ["not finite"]:
        return DivergedError("no site's numbers are finite")
    return RemoteError(
        f"No site is left to go on with ({', '.join(distinct)}). "
        "Once they are back, the same command goes on."
    )


def _name_of(method: Callable[..., Any], strategy: Strategy) -> str:
    """The name by which a client finds it, which a decorator may have made unlike its own."""
    function, kind = getattr(method, "__func__", method), type(strategy)
    for name in dir(kind):
        if getattr(kind, name, None) is function:
            return name
    raise StrategyError("server.ask takes a method of the strategy, as in self.fit.")


def _write_log(entry: Round, party: str, log: dict[str, float]) -> None:
    for name, value in log.items():
        entry.log.setdefault(name, {})[party] = _finite(value)


def _is_finite(packed: Packed) -> bool:
    return bool(torch.stack([each.sum().float() for each in packed.tensors]).isfinite().all())


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
