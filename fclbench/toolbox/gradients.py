"""The mean squared per-image gradient, which is the diagonal Fisher when the loss is −log p."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from itertools import compress
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from fclbench.errors import StrategyError
from fclbench.models.network import evaluating
from fclbench.toolbox.gradient_taps import Graph, Tap, Taps

B = TypeVar("B")
Totals = dict[Tensor, Tensor]

# Finding out whether rows are images reads from the device, so each model is asked only once.
_rows_are_images: WeakKeyDictionary[nn.Module, dict[Hashable, list[bool]]] = WeakKeyDictionary()


def mean_squared_gradients(
    model: nn.Module,
    batches: Iterable[B],
    losses: Callable[[B], Tensor],
    *,
    per_image: bool = True,
) -> dict[str, Tensor]:
    """For each trainable parameter, the mean over all images of its squared gradient.

    `losses(batch)` runs the model, which is in evaluation mode, and returns one loss per image.
    With `per_image` false, the result is the mean over the batches of the squared gradient of a
    batch's mean loss, as in Avalanche. With no images it is zero.

    One backward pass serves the linear, convolution and normalisation layers. Any other parameter,
    or one that is used twice, takes a backward pass per image: as exact, but much slower.
    """
    trainable = {name: each for name, each in model.named_parameters() if each.requires_grad}
    totals: Totals = {parameter: _zeros(parameter) for parameter in trainable.values()}
    count = 0
    with evaluating(model.modules()), torch.enable_grad():
        for batch in batches:
            if per_image:
                count += _add_images(totals, model, partial(losses, batch))
            elif len(values := _one_per_image(losses(batch))):
                _add_each(totals, values.mean()[None])
                count += 1
    return {
        name: torch.div(totals[parameter], max(count, 1), out=torch.empty_like(parameter))
        for name, parameter in trainable.items()
    }


def _zeros(parameter: Tensor) -> Tensor:
    layout = torch.channels_last if parameter.ndim == 4 else torch.contiguous_format
    dtype = torch.promote_types(parameter.dtype, torch.float32)
    return torch.zeros_like(parameter, dtype=dtype, memory_format=layout)


def _one_per_image(losses: Tensor) -> Tensor:
    if losses.ndim != 1:
        raise StrategyError(
            f"Expected one loss per image, but got the shape {tuple(losses.shape)}. "
            'Pass reduction="none" to the loss, and sum over any other dimension.'
        )
    return losses


def _add_images(totals: Totals, model: nn.Module, forward: Callable[[], Tensor]) -> int:
    """Add the squared gradient of each image in a batch, and count them."""
    with Taps(totals) as taps:
        losses = _one_per_image(forward())
    graph = Graph(losses)
    fast = _aligned(model, taps, graph, losses) if len(losses) > 1 else []
    covered = {parameter for tap in fast for parameter in tap.rules}
    rest = {each: totals[each] for each in totals if each not in covered and graph.users(each)}

    def apply_rules(tap: Tap, gradient: Tensor) -> None:
        with torch.autocast(gradient.device.type, enabled=False):
            for parameter, rule in tap.rules.items():
                total = totals[parameter]
                rule(total, tap.input.to(total.dtype), gradient.to(total.dtype))

    taps.backward(losses.sum(), fast, apply_rules, keep_graph=bool(rest))
    _add_each(rest, losses)
    return len(losses)


def _aligned(model: nn.Module, taps: Taps, graph: Graph, losses: Tensor) -> list[Tap]:
    """The taps whose row i reaches loss i and no other.

    Shapes cannot tell: a sequence may be as long as the batch, and a later layer may mix images.
    """
    usable = taps.usable(graph, len(losses))
    structure = (graph.operations(), tuple(tap.input.shape[1:] for tap in usable))
    known = _rows_are_images.setdefault(model, {})
    aligned = known.get(structure)
    if aligned is None:
        reached, leaky = _probe(taps, usable, losses)
        aligned = [tap not in leaky for tap in usable]
        if len(reached) == len(usable):  # A gradient of zero shows nothing about later batches.
            known[structure] = aligned
    return list(compress(usable, aligned))


def _probe(taps: Taps, usable: list[Tap], losses: Tensor) -> tuple[set[Tap], set[Tap]]:
    """Send back the even images' losses, then the odd ones'.

    Returns the taps that a gradient reached, and those where it reached the other images' rows.
    """
    reached: set[Tap] = set()
    leaky: set[Tap] = set()

    def look(parity: int, tap: Tap, gradient: Tensor) -> None:
        # Unlike `!= 0`, this does not take a diverged model's NaN for a leak.
        rows = (gradient.abs().amax(tuple(range(1, gradient.ndim))) > 0).tolist()
        if any(rows):
            reached.add(tap)
        if any(rows[1 - parity :: 2]):
            leaky.add(tap)

    for parity in (0, 1):
        taps.backward(losses[parity::2].sum(), usable, partial(look, parity), keep_graph=True)
    return reached, leaky


def _add_each(totals: Totals, losses: Tensor) -> None:
    """The general way: one backward pass for each loss."""
    if not totals or not losses.requires_grad:
        return
    for loss in losses:
        gradients = torch.autograd.grad(loss, list(totals), retain_graph=True, allow_unused=True)
        for total, gradient in zip(totals.values(), gradients, strict=True):
            if gradient is not None:
                total.addcmul_(gradient.to_dense(), gradient.to_dense())
