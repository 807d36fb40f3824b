"""Messages to clients and back over Flower's grid, with a word for each that is not answered."""

import time
from collections.abc import Callable, Collection, Mapping
from math import inf

from flwr.app import DEFAULT_TTL, Message, RecordDict
from flwr.serverapp import Grid

from fclbench.results.record import Absence, Carried

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 1.0


class UnansweredError(Exception):
    def __init__(self, absence: Absence, detail: str) -> None:
        super().__init__(detail)
        self.absence = absence


class Post:
    def __init__(
        self, grid: Grid, online: Callable[[], Mapping[int, int]], timeout: float = inf
    ) -> None:
        """`online` gives the node of each client that is connected now."""
        self._grid, self.online, self._timeout = grid, online, timeout
        self.carried = Carried()

    def await_online(self, clients: Collection[int], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.online().keys() >= set(clients) and time.monotonic() < deadline:
            time.sleep(_LONGEST_PAUSE)

    def exchange(
        self, kind: str, contents: Mapping[int, RecordDict]
    ) -> dict[int, RecordDict | UnansweredError]:
        """Send each client its content, and wait until it has replied, left or timed out."""
        nodes, started = self.online(), time.monotonic()
        gone = UnansweredError("gone", "it is not connected")
        outcomes: dict[int, RecordDict | UnansweredError] = {}
        waiting: dict[str, int] = {}
        # Flower drops a message whose time is up, so a late client never works through a backlog.
        ttl = self._timeout if self._timeout < inf else 1_000 * DEFAULT_TTL
        for client, content in contents.items():
            messages = [Message(content, nodes[client], kind, ttl=ttl)] if client in nodes else []
            if sent := next(iter(self._grid.push_messages(messages)), None):
                waiting[sent] = client
                self.carried = self.carried._replace(down=self.carried.down + _size(content))
            else:
                outcomes[client] = gone
        while waiting and (waited := time.monotonic() - started) < self._timeout:
            connected = self.online()  # Before the pull, so that a node may reply and then leave.
            pulled = self._grid.pull_messages(list(waiting))
            replies = {reply.metadata.reply_to_message_id: reply for reply in pulled}
            for sent, client in list(waiting.items()):
                if sent in replies:
                    outcomes[waiting.pop(sent)] = self._opened(replies[sent])
                elif connected.get(client) != nodes[client]:  # Flower tells of no lost message.
                    outcomes[waiting.pop(sent)] = gone
            if waiting:
                time.sleep(min(max(waited / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        late = UnansweredError("late", f"it did not answer within {self._timeout:g} s")
        return outcomes | dict.fromkeys(waiting.values(), late)

    def _opened(self, reply: Message) -> RecordDict | UnansweredError:
        if reply.has_error():
            return UnansweredError("failed", str(reply.error.reason))
        self.carried = self.carried._replace(up=self.carried.up + _size(reply.content))
        return reply.content


def _size(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
