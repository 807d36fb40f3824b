"""Who a step of the server goes on without.

Every strategy copes with a client that is not sampled, or that has no images, and none would with
an answer that is missing. So the step is taken again with an absent client as the first, and if it
asks that client all the same, once more with it as the second.
"""

from collections.abc import Iterable, Mapping, Sequence

from fclbench.engine.failures import DivergedError, RemoteError
from fclbench.federation.transport import AbsentError
from fclbench.results.record import Absence


class Attendance:
    def __init__(self, sizes: Sequence[int]) -> None:
        self._true_sizes, self.sizes = sizes, list(sizes)
        self.absent: dict[int, Absence] = {}

    def lose(self, absent: Mapping[int, Absence]) -> None:
        """Ends the run if no client with images is left."""
        for client in self.absent.keys() & absent:
            self.sizes[client] = 0
        self.absent |= absent
        if absent and not any(size for k, size in enumerate(self.sizes) if k not in self.absent):
            raise _for_lack_of_sites(self.absent.values())

    def present(self, clients: Sequence[int]) -> list[int]:
        """Those to call. Raises `AbsentError` if the step still counts on another's images."""
        if counted_on := {k: self.absent[k] for k in clients if k in self.absent and self.sizes[k]}:
            raise AbsentError(counted_on)
        return [client for client in clients if client not in self.absent]

    def missing(self, clients: Sequence[int]) -> list[int]:
        """The absent, as far as a call to these clients would have gone to them too."""
        if not self.absent:
            return []
        asked = set(clients)
        is_for_all = all(k in asked or k in self.absent for k, n in enumerate(self.sizes) if n)
        return [k for k in self.absent if k in asked or (is_for_all and self._true_sizes[k])]


def _for_lack_of_sites(causes: Iterable[Absence]) -> Exception:
    if (distinct := sorted(set(causes))) == ["not finite"]:
        return DivergedError("no site's numbers are finite")
    return RemoteError(
        f"No site is left to go on with ({', '.join(distinct)}); the log above says why. "
        "Once that is mended, the same command goes on."
    )
