"""A kept model as one file that plain torch loads."""

from pathlib import Path

import torch
from torch import Tensor, nn

from fclbench.errors import InputError
from fclbench.files import atomically, require_writable
from fclbench.studies.predictor import Predictor
from fclbench.studies.selection import StrategyChoice

_DESCRIBED = {"class_names", "preprocessing"}


def export(
    run: str | Path,
    out: str | Path | None = None,
    *,
    task: str | None = None,
    client: str | None = None,
    strategy: StrategyChoice | None = None,
) -> Path:
    """Write a program for `torch.export.load`, by default in the model's folder.

    It takes N×3×S×S bytes, or N×D features, and gives each class's probability.
    """
    predictor = Predictor(run, task, client, strategy)
    path = Path(out).expanduser() if out else predictor.folder / "model.pt2"
    if path.suffix != ".pt2" or path.is_dir():
        raise InputError(
            f"torch loads only files that end in .pt2, so give one in place of {path}."
        )
    require_writable(path.parent, "Choose another --out.")

    # torch warns of weights that are stored channels-last when it saves them.
    nn.utils.convert_conv2d_weight_memory_format(predictor.network, torch.contiguous_format)
    settings = predictor.card.settings
    if settings.inputs:
        module: nn.Module = predictor
        example = torch.zeros(2, settings.inputs)
    else:
        module = _ChannelsFirst(predictor)
        example = torch.zeros(2, 3, settings.image_size, settings.image_size, dtype=torch.uint8)
    module.eval()(example)  # Whatever is computed once must be so with real tensors, not traced.
    program = torch.export.export(
        module, (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    program.example_inputs = None  # They would be stored as a pickle.
    description = predictor.card.model_dump_json(include=_DESCRIBED)
    with atomically(path) as draft, draft.open("wb") as file:
        torch.export.save(program, file, extra_files={"model.json": description})
    return path


class _ChannelsFirst(nn.Module):
    """torchvision reads images as 3×S×S."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor

    def forward(self, images: Tensor) -> Tensor:
        probabilities: Tensor = self.predictor(images.permute(0, 2, 3, 1).contiguous())
        return probabilities
