"""Where a grid's work is done: the options that change no plan."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast, get_args

from fclbench.backends.machine import choose_device, require_support, require_workers
from fclbench.errors import match
from fclbench.extras import require_extra
from fclbench.results.record import Backend
from fclbench.studies.plan import Contest


@dataclass(frozen=True)
class Site:
    data_dir: Path | None
    out: Path
    device: str
    workers: int | None
    backend: Backend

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
        chosen = cast(Backend, match("backend", backend, get_args(Backend)))
        if chosen != "local":
            require_extra(chosen)
        device = choose_device(str(device))
        for contest in contests:
            require_support(device, contest.settings)
        require_workers(workers)
        data_dir = data_dir or os.environ.get("FCLBENCH_DATA")
        data_dir = Path(data_dir).expanduser() if data_dir else None
        return cls(data_dir, Path(out).expanduser(), device, workers, chosen)
