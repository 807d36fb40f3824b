"""The bytes that a real federation would send and keep, whatever carries the calls here."""

from pydantic import BaseModel

from fclbench.federation.transport import Call, Reply


class Traffic(BaseModel):
    bytes_up: int = 0
    bytes_down: int = 0
    stored_bytes: int = 0
    held: dict[int, list[str]] = {}
    """The versions of shared state that each client has."""

    def count(self, call: Call, reply: Reply) -> None:
        # By content: a teacher that is the global model just received is not sent again.
        sizes = {packed.digest: packed.nbytes for packed in call.shared.values()}
        held = self.held.get(call.client, [])
        stale = sum(size for digest, size in sizes.items() if digest not in held)
        self.held[call.client] = list(sizes)
        self.bytes_down += stale + call.arguments.nbytes
        self.bytes_up += reply.answer.nbytes

        # The global weights are replaced in every round. Other shared state has to be kept.
        kept = {each.digest: each.nbytes for name, each in call.shared.items() if name != "weights"}
        own = sum(version.nbytes for version in reply.local.values())
        self.stored_bytes = max(self.stored_bytes, own + sum(kept.values()))
