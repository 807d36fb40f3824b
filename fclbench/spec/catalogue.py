"""What each installed strategy says of itself. It is cached, as importing one takes seconds."""

import inspect
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from fclbench.files import atomically, cache_dir
from fclbench.spec import plugins
from fclbench.spec.digests import sources
from fclbench.spec.hyper import Hyper, declared

CORE = ("fedavg", "fedcurv", "fedcurv-dr", "ewc-fl", "lwf-fl", "er-fl", "fedqcl")


class Description(BaseModel):
    documentation: str
    settings: dict[str, Hyper]

    @classmethod
    def of(cls, strategy: type) -> Self:
        documentation = inspect.cleandoc(strategy.__doc__ or "")
        return cls(documentation=documentation, settings=declared(strategy, Hyper))

    @property
    def summary(self) -> str:
        return " ".join(self.documentation.partition("\n\n")[0].split())


class _Entry(BaseModel):
    description: Description
    modified: dict[Path, int]


def describe(point: EntryPoint) -> Description:
    """Raises `BrokenPluginError` for a strategy that cannot be imported."""
    key = repr((point.value, __file__, point.dist and point.dist.version))
    path = cache_dir() / "catalogue" / f"{sha256(key.encode()).hexdigest()[:16]}.json"
    with suppress(OSError, ValidationError):
        entry = _Entry.model_validate_json(path.read_bytes())
        if entry.modified == _modified(list(entry.modified)):
            return entry.description
    strategy = plugins.load_strategy(point)
    files = [source.path for source in sources(strategy)]
    entry = _Entry(description=Description.of(strategy), modified=_modified(files))
    with suppress(OSError), atomically(path) as draft:
        draft.write_text(entry.model_dump_json(), encoding="utf-8")
    return entry.description


def _modified(files: list[Path]) -> dict[Path, int]:
    return {file: file.stat().st_mtime_ns for file in files}
