"""A strategy file for runs whose processor time is to be that of their rounds."""

from torch import Tensor

from fclbench import Client, Strategy


class Unscored(Strategy):
    """FedAvg, whose scoring runs no network."""

    def predict(self, client: Client, x: Tensor, task: int | None) -> Tensor:
        return x.new_zeros(len(x), client.model.head.out_features)
