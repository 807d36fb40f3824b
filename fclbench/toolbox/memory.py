"""A client's memory of raw images, and the losses of replaying it."""

import operator
from functools import reduce

import torch
from torch import Tensor

from fclbench.federation.client import Client
from fclbench.federation.images import Batch, Images
from fclbench.models.network import evaluating


class Memory(Images):
    """At most `memory` raw images. Declared `local()`, they never leave the client."""

    def remember(self, client: Client) -> None:
        """Take in the current task, and share the room equally among the tasks, by random choice.

        A task with fewer images than its share leaves the rest to the others.
        """
        pool = self + client.data
        order = torch.randperm(len(pool), generator=client.rng("memory")).to(client.device)
        tasks = pool.task[order]
        place_in_task = torch.empty_like(order)
        for task in tasks.unique():
            members = tasks == task
            place_in_task[members] = members.cumsum(0)[members]
        kept = order[place_in_task.argsort(stable=True)[: client.settings.memory]]
        vars(self).update(vars(pool[kept]))

    def by_task(self) -> dict[int, Images]:
        return {task: self[self.task == task] for task in self.task.unique().tolist()}


def mean_losses(client: Client, *batches: Batch) -> list[Tensor]:
    """Each batch's mean cross-entropy, from one forward pass over them all."""
    losses = client.losses(reduce(operator.add, batches))
    return [part.mean() for part in losses.split([len(batch) for batch in batches])]


@torch.no_grad()
def total_loss(client: Client, images: Images) -> float:
    """The summed cross-entropy under `client.model`, in evaluation mode and unaugmented."""
    with evaluating(client.model.modules()), client.autocast():
        return float(sum(client.losses(batch).sum() for batch in client.scan(images)))
