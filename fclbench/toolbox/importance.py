"""How much each weight matters, and the penalty that holds important weights in place."""

from typing import Literal

import torch
from torch import Tensor

from fclbench.federation.client import Client
from fclbench.federation.images import Batch
from fclbench.federation.weights import Weights
from fclbench.toolbox.gradients import mean_squared_gradients

FisherForm = Literal["exact", "batch"]


def fisher(client: Client, form: FisherForm = "exact", *, reverse_logits: bool = False) -> Weights:
    """The diagonal Fisher of `client.model`: the mean over its images of (∇ log p(y | x))².

    It uses the true labels, evaluation mode, no augmentation and the training loss's classes.
    With `reverse_logits`, p = softmax(−z). The `batch` form squares each batch's mean gradient,
    as Avalanche does: it is cheaper, and is not the Fisher.
    """

    def losses(batch: Batch) -> Tensor:
        with client.autocast():
            logits = client.model(batch.x)
            return client.cross_entropy(-logits if reverse_logits else logits, batch)

    batches = client.scan(client.data, client.settings.batch_size)
    return mean_squared_gradients(client.model, batches, losses, per_image=form == "exact")


@torch.no_grad()
def add_penalty_gradient(
    client: Client, strength: float, anchor: Weights, importance: Weights | None = None
) -> None:
    """Add to the gradients that of (strength / 2) Σ importance · (w − anchor)².

    Call it in `adjust`. Without `importance` all weights count alike. It does nothing while
    `anchor` or `importance` is empty, and costs far less than a term in the loss.
    """
    if not strength or not anchor or importance == {}:
        return
    for name, weight in client.cached(
        "parameters", lambda: dict(client.model.named_parameters())
    ).items():
        if not weight.requires_grad:
            continue
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        if importance is None:
            weight.grad.add_(weight - anchor[name], alpha=strength)
        elif name in importance:
            weight.grad.addcmul_(importance[name], weight - anchor[name], value=strength)
