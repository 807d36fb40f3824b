"""A checksum that is fast enough to test the whole cache at every start."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from xxhash import xxh3_64

_BYTES_PER_THREAD, _BYTES_PER_READ = 2**26, 2**18


def checksum(*paths: Path) -> str:
    """The checksum of the files' contents, one after the other."""
    parts = [(p, start) for p in paths for start in range(0, p.stat().st_size, _BYTES_PER_THREAD)]
    if len(parts) <= len(paths):
        return xxh3_64(b"".join(map(_digest, parts))).hexdigest()
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return xxh3_64(b"".join(threads.map(_digest, parts))).hexdigest()


def _digest(part: tuple[Path, int]) -> bytes:
    (path, start), total = part, xxh3_64()
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        for _ in range(_BYTES_PER_THREAD // _BYTES_PER_READ):
            if not (data := file.read(_BYTES_PER_READ)):
                break
            total.update(data)
    return total.digest()
