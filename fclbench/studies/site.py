"""Where a grid's work is done: the options that change no plan."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fclbench.backends.machine import choose_device, require_support, require_workers
from fclbench.errors import match
from fclbench.studies.plan import Contest


@dataclass(frozen=True)
class Site:
    data_dir: Path | None
    out: Path
    device: str
    workers: int | None

    @classmethod
    def checked(
        cls,
        contests: Iterable[Contest],
        *,
        data_dir: str | Path | None,
        out: str | Path,
        device: str,
        workers: int | None,
        backend: str,
    ) -> Self:
        """The options as a user gives them, if the contests can run with them."""
        match("backend", backend, ["local"])
        device = choose_device(str(device))
        for contest in contests:
            require_support(device, contest.settings)
        require_workers(workers)
        data_dir = data_dir or os.environ.get("FCLBENCH_DATA")
        data_dir = Path(data_dir).expanduser() if data_dir else None
        return cls(data_dir, Path(out).expanduser(), device, workers)
