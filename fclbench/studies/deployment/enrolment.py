"""What a site tells the server of itself at the start, and the census that the server takes."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from fclbench.backends.flower.wire import Digest, Envelope
from fclbench.data.table import MOST_ROWS
from fclbench.data.tasks import form_tasks
from fclbench.engine.census import Census
from fclbench.errors import InputError
from fclbench.measure.meter import Hardware
from fclbench.results.record import Data
from fclbench.studies.deployment.agreement import Agreement, without_rows
from fclbench.text import printable

Count = Annotated[int, Field(ge=0, le=MOST_ROWS)]


class Enrolment(Envelope):
    fingerprint: Digest
    images: Count
    train_sizes: list[Count]
    """Per task, as are the next two."""
    test_sizes: list[Count]
    classes: list[list[Count]]
    hardware: Hardware
    code: tuple[str, str]
    """The digests of its strategy and its engine."""

    def fits(self, agreement: Agreement) -> bool:
        lengths = {len(each) for each in (self.train_sizes, self.test_sizes, self.classes)}
        highest = max((label for own in self.classes for label in own), default=0)
        return lengths == {agreement.settings.tasks} and highest < len(agreement.classes)


class Terms(BaseModel):
    """What comes with every call, so that a site can take part with nothing but its disk."""

    seed: int
    fingerprint: Digest
    """Of all sites' data."""
    own: list[Digest]
    """Each site's, as it enrolled."""
    classes: list[list[Count]]
    """Those that occur in each task, at any site."""


def take_census(agreement: Agreement, sites: Sequence[Enrolment]) -> Census:
    named = without_rows(agreement.sites, agreement.classes, agreement.tasks)
    task_names = [task.name for task in form_tasks(named, agreement.settings)]
    train = np.array([site.train_sizes for site in sites]).T
    test = np.array([site.test_sizes for site in sites]).T
    classes = np.zeros((len(task_names), len(agreement.classes)), bool)
    for task, name in enumerate(task_names):
        classes[task, [label for site in sites for label in site.classes[task]]] = True
        if not (train[task].any() and test[task].any()):
            raise InputError(
                f"The sites have {train[task].sum():,} training and {test[task].sum():,} test "
                f"images of the task {printable(name)}, which needs both. Add images, or drop it."
            )
    data = Data(
        name=named.name,
        fingerprint=sha256("".join(site.fingerprint for site in sites).encode()).hexdigest(),
        images=sum(site.images for site in sites),
        task_names=task_names,
        has_task_column=agreement.tasks is not None,
        class_names=agreement.classes,
        client_names=agreement.sites,
        train_sizes=train.sum(1).tolist(),
        client_sizes=train.tolist(),
    )
    return Census(data, classes, test, partition=[])
