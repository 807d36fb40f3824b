"""Independent random streams, each named by what it is for."""

from hashlib import sha256


def stream_seed(*key: int | str) -> int:
    """The seed of the stream with this key, such as (seed, purpose, client, task, round)."""
    return int.from_bytes(sha256(repr(key).encode()).digest()[:8]) >> 1
