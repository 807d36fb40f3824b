"""The online protocol: a task's images reach a client as a stream, a few batches in each round."""

import numpy as np
from numpy.typing import NDArray

from fclbench.federation.party import Moment
from fclbench.spec.seeds import stream_seed
from fclbench.spec.settings import Settings


def arrivals(settings: Settings, size: int, round: int) -> range:
    """The places, in a client's stream of `size` images, of those that it has in this round.

    Whole batches are spread evenly over the rounds, so a task takes the steps of one epoch however
    many rounds it has. A client with fewer batches than rounds sits some out.
    """
    if not settings.online:
        return range(size)
    batches = -(-size // settings.batch_size)
    first, last = (batches * each // settings.rounds for each in (round, round + 1))
    return range(size)[first * settings.batch_size : last * settings.batch_size]


def at_hand(
    rows: NDArray[np.int64], settings: Settings, seed: int, client: int, moment: Moment
) -> NDArray[np.int64]:
    """Those of a client's `rows` of the task that a hook may read, in their own order.

    Once the task is over that is all of them: a memory drawn from them then is what reservoir
    sampling would have kept on the way.
    """
    if not settings.online or moment.task_is_over:
        return rows
    rng = np.random.default_rng(stream_seed(seed, "stream", client, moment.task))
    places = arrivals(settings, len(rows), moment.round)
    return rows[np.sort(rng.permutation(len(rows))[places.start : places.stop])]
