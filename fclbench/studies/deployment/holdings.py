"""A site's own images, numbered as the federation numbers its classes and tasks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fclbench.data.collection import Collection
from fclbench.data.prepare import prepare, survey
from fclbench.data.table import Indices, fold
from fclbench.errors import InputError, unknown
from fclbench.spec.scenario import find_scenario
from fclbench.spec.source import Source
from fclbench.spec.values import checked
from fclbench.studies.deployment.agreement import Agreement
from fclbench.terminal import say


def decode(data: Path, agreement: Agreement) -> Path:
    """The cached collection of what the federation uses of a folder, manifest or scenario file."""
    source, size = _source(data, agreement), agreement.settings.image_size
    if (source.task is None) != (agreement.tasks is None):
        raise InputError(
            f"{data} has no tasks. Name a manifest with the column {agreement.columns.task!r}."
            if source.task is None
            else f"{data} names a task column, but the classes form the tasks. Remove data.task."
        )
    # A site may lack a task or an excluded label, and a source may name only what it has.
    rows = survey(source, size, None).rows
    exclude = [*source.exclude, *_among(rows.class_names, agreement.excluded)]
    order = _among(rows.task_names or [], agreement.tasks or [])
    if agreement.tasks and not order:
        raise unknown(f"task of {data}", (rows.task_names or [""])[0], agreement.tasks)
    sizes = Counter((rows.task_names or [""])[task] for task in rows.tasks.tolist())
    for name in sorted(sizes.keys() - order) if agreement.tasks else []:
        say(f"Leaving out {sizes[name]:,} images of {name!r}, which is not an agreed task.")
    chosen = {"exclude": tuple(exclude), "order": tuple(order) or None}
    return prepare(source.model_copy(update=chosen), size, None)


def as_agreed(own: Collection, agreement: Agreement, client: int) -> Collection:
    if own.inputs != agreement.settings.inputs:
        raise InputError(
            f"{own.name} holds feature vectors, and the federation learns from images."
        )
    labels = _places(own.class_names, agreement.classes)[own.labels]
    if (labels < 0).any():
        stray = own.class_names[own.labels[labels.argmin()]]
        refusal = unknown("label", stray, agreement.classes)
        raise InputError(f"In {own.name}: {refusal} Relabel those images, or exclude them.")
    tasks = (
        _places(own.task_names, agreement.tasks or [])[own.tasks] if own.task_names else own.tasks
    )
    return replace(
        own,
        labels=labels,
        tasks=tasks,
        clients=np.full_like(labels, client),
        class_names=agreement.classes,
        task_names=agreement.tasks,
        client_names=agreement.sites,
    )


def _source(data: Path, agreement: Agreement) -> Source:
    if not data.exists():
        raise InputError(f"There is no {data}. Name this site's images in --node-config data=….")
    if data.suffix.lower() == ".toml":
        return find_scenario(str(data)).source.model_copy(update={"client": None})
    if data.is_dir():
        return Source(folder=data)
    return checked(Source, {"manifest": data, **agreement.columns.model_dump()}, prefix="data.")


def _among(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    return [name for name, place in zip(names, _places(names, wanted), strict=True) if place >= 0]


def _places(names: Sequence[str], agreed: Sequence[str]) -> Indices:
    """Each name's place among the agreed ones, however it is typed; or -1."""
    place_of = {fold(name): place for place, name in enumerate(agreed)}
    return np.array([place_of.get(fold(name), -1) for name in names], np.int64)
