"""The scenario's cap on the images that a client keeps, in whatever form it keeps them."""

from collections.abc import Iterable
from math import prod

from torch import Size, nn

from fclbench.errors import StrategyError
from fclbench.federation.packing import Packed
from fclbench.federation.scratch import tensors_of
from fclbench.federation.transport import Version


class MemoryCap:
    def __init__(self, image_shape: tuple[int, ...], network: nn.Module, cap: int) -> None:
        channels_first, flat = (image_shape[-1], *image_shape[:-1]), (prod(image_shape),)
        self._forms = {image_shape, channels_first, flat}
        self._weight_shapes = {tensor.shape for tensor in tensors_of(network).values()}
        self._cap = cap

    def count(self, packed: Packed) -> int:
        return sum(self._images_in(tensor.shape) for tensor in packed.tensors)

    def enforce(self, local: Iterable[Version]) -> None:
        if (kept := sum(version.images for version in local)) > self._cap:
            raise StrategyError(
                f"A client keeps {kept} images, over the cap of memory = {self._cap}. "
                "Keep at most client.settings.memory, as toolbox.Memory does."
            )

    def _images_in(self, shape: Size) -> int:
        """Images are told by their shape, unless it is that of a weight or of a plain list."""
        if shape in self._weight_shapes or len(shape) < 2:
            return 0
        forms = (form for form in self._forms if shape[-len(form) :] == form)
        return next((shape.numel() // prod(form) for form in forms), 0)
