"""A client's network, as Avalanche's plugins expect a model to be."""

from avalanche.models import BaseModel
from torch import Tensor, nn

from fclbench.models.network import Network


class Model(nn.Module, BaseModel):  # type: ignore[misc]
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.network(x)
        return logits

    def get_features(self, x: Tensor) -> Tensor:
        return self.network.features(x)

    def frozen_names(self) -> list[str]:
        return [name for name, each in self.named_parameters() if not each.requires_grad]

    def freeze_only(self, names: list[str]) -> None:
        for name, parameter in self.named_parameters():
            parameter.requires_grad = name not in names

    def outline(self) -> object:
        """What changes when a plugin swaps or resizes a layer, or hangs something on one."""
        layers = [
            (name, type(m), set(vars(m)), len(m._forward_pre_hooks) + len(m._forward_hooks))
            for name, m in self.named_modules()
        ]
        return layers, [(name, each.shape) for name, each in self.state_dict().items()]

    def leave_views_behind(self) -> None:
        """Move the weights, so that what a plugin noted of them does not follow the next step.

        Synaptic Intelligence notes `weight.detach().cpu()`. That is a copy on an accelerator, but a
        view on the CPU, where it would find that no weight ever moves.
        """
        for parameter in self.parameters():
            parameter.data = parameter.data.clone()
