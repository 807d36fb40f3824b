"""A client, as a strategy's hooks see it."""

from collections.abc import Callable, Iterator
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from fclbench.data.augment import as_inputs, crop_and_flip
from fclbench.federation.images import Batch, Images
from fclbench.federation.party import Moment, Party, Workbench
from fclbench.federation.weights import Weights


class Client(Party):
    def __init__(
        self,
        number: int,
        bench: Workbench,
        moment: Moment,
        global_weights: Callable[[], Weights],
        own_images: Callable[[], Images],
        training: bool = True,
    ) -> None:
        super().__init__(number, bench, moment, global_weights, training)
        self.id = number
        self._own_images = own_images

    @cached_property
    def data(self) -> Images:
        """This client's training images of the current task."""
        return self._own_images()

    def epoch(self, images: Images, purpose: str = "batches") -> Iterator[Batch]:
        """One shuffled pass in batches of `batch_size`, augmented if the scenario says so."""
        rng, size = self.rng(purpose), self.settings.batch_size
        order = torch.randperm(len(images), generator=rng).to(self.device)
        for start in range(0, len(images), size):
            yield self._batch(images[order[start : start + size]], rng)

    def draw(self, images: Images, purpose: str = "replay") -> Batch:
        """One random training batch. `images` must not be empty."""
        return next(self.epoch(images, purpose))

    def scan(self, images: Images, batch_size: int | None = None) -> Iterator[Batch]:
        """One pass in order and without augmentation, for measuring rather than training."""
        size = batch_size or self._scan_size
        for start in range(0, len(images), size):
            yield self._batch(images[start : start + size], rng=None)

    def cross_entropy(self, logits: Tensor, batch: Batch) -> Tensor:
        """Each image's loss, among the classes that the setting allows it."""
        return F.cross_entropy(self.restrict(logits, batch.task), batch.y, reduction="none")

    def losses(self, batch: Batch) -> Tensor:
        """Each image's cross-entropy under `model`."""
        return self.cross_entropy(self.model(batch.x), batch)

    def _batch(self, images: Images, rng: torch.Generator | None) -> Batch:
        pixels = images.pixels
        if rng is not None and self.settings.augment:
            pixels = crop_and_flip(pixels, rng)
        x = as_inputs(pixels, self._bench.pristine.head.weight.dtype)
        return Batch(x=x, y=images.y, task=images.task, index=images.index)

    @property
    def _scan_size(self) -> int:
        # A processor is fastest while activations fit its cache, an accelerator when it is full.
        pixels = 2**16 if self.device.type == "cpu" else 2**21
        return min(max(pixels // self.settings.image_size**2, 8), 1024)
