"""Records on disk: one `record.json` in each run's folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from fclbench.errors import InputError
from fclbench.files import atomically
from fclbench.results.record import Record, Summary
from fclbench.results.text import printable
from fclbench.spec.values import Model
from fclbench.terminal import say

RECORD = "record.json"

_FIX = "Make records with `fclbench run`, or name the folder that was its --out."


def write_record(folder: Path, record: Record) -> None:
    """Write the record whole or not at all. It is on the disk when this returns."""
    with atomically(folder / RECORD) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(record.model_dump_json(indent=1) + "\n")
        file.flush()
        os.fsync(file.fileno())
    # The new name must outlast a power cut too, since the run's checkpoint goes next.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_record(folder: Path) -> Record | None:
    """The record in a run's folder, or None if it is absent or damaged."""
    try:
        return Record.model_validate_json((folder / RECORD).read_bytes())
    except (OSError, ValidationError):
        return None


def read_result(folder: Path) -> Record | None:
    """As `read_record`, but a failed run has no result, and is tried again."""
    record = read_record(folder)
    return record if record and record.status != "failed" else None


def find_records(folders: Iterable[Path]) -> list[Record]:
    """Every record at any depth. One that cannot be read is named on standard error."""
    return _read_all(Record, list(folders))


def find_summaries(folders: Iterable[Path]) -> list[Summary]:
    """As `find_records`, without the rounds."""
    return _read_all(Summary, list(folders))


def _read_all(model: type[Model], folders: list[Path]) -> list[Model]:
    for folder in folders:
        if not folder.is_dir():
            raise InputError(printable(f"There is no folder {folder}. {_FIX}"))
    records = []
    for path in sorted(
        {path for folder in folders for path in folder.resolve().rglob(RECORD)}, key=str
    ):
        try:
            records.append(model.model_validate_json(path.read_bytes()))
        except (OSError, ValidationError) as error:
            say(printable(f"Skipping {path}: {_reason(error)}."))
    if not records:
        names = ", ".join(map(str, folders))
        raise InputError(printable(f"There are no records in {names}. {_FIX}"))
    return records


def _reason(error: OSError | ValidationError) -> str:
    if isinstance(error, OSError):
        return f"it cannot be read ({error.strerror})"
    first = error.errors()[0]
    if first["loc"] == ("format",) and isinstance(first["input"], int) and first["input"] > 1:
        return f"it has the newer format {first['input']}; upgrade fclbench to read it"
    field = ".".join(map(str, first["loc"]))
    return (
        f"it is damaged ({field}: {first['msg']})" if field else f"it is damaged ({first['msg']})"
    )
