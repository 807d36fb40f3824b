"""Transports within one machine."""

import pickle
from collections.abc import Iterator, Sequence

from fclbench.backends.machine import usable_cores
from fclbench.backends.pool import Pool
from fclbench.engine.host import Host
from fclbench.federation.transport import Call, Reply
from fclbench.results.record import Carried


class LocalTransport:
    """Answers calls in this process or, when granted more workers, in as many others."""

    carried = Carried()

    def __init__(self, host: Host) -> None:
        self._host, self._pool = host, Pool(host.job)

    @property
    def cpu_seconds(self) -> float:
        return self._pool.cpu_seconds

    def carry(self, calls: Sequence[Call], workers: int) -> Iterator[Reply]:
        if min(workers, len(calls)) <= 1:
            for call in calls:
                yield self._host.answer(call)
        else:
            # With every core granted, a further process cannot take more than the user allowed.
            has_every_core = self._host.job.device == "cpu" and workers == usable_cores()
            yield from self._pool.spread(calls, workers, may_crowd=has_every_core)

    def close(self) -> None:
        self._pool.close()


class ForgetfulTransport:
    """Serialises everything, and answers each call on a new host, as a remote site would."""

    cpu_seconds, carried = 0.0, Carried()

    def __init__(self, host: Host) -> None:
        self._job = host.job

    def carry(self, calls: Sequence[Call], workers: int) -> Iterator[Reply]:
        for call in calls:
            reply = Host(self._job).answer(pickle.loads(pickle.dumps(call)))
            yield pickle.loads(pickle.dumps(reply))

    def close(self) -> None:
        pass
