from collections.abc import Iterable
from hashlib import sha256

import torch

from fclbench import Client, Server, Strategy, Update, Weights, central, hyper, shared
from fclbench.toolbox import add, extended, layer_inputs, outside


class FederatedOrthogonalTraining(Strategy):
    """Strip from each update what would change a layer's response to old inputs (Bakman, 2024).

        each round:  W ← W + U (I − O Oᵀ), with U the mean update and O a basis of old inputs
        each task:   R = (I − O Oᵀ) X, ρ = ‖R‖ / ‖X‖, A = Σ_k R_k G_k, with G_k Gaussian

    X holds a layer's inputs, of width a. O gains the leading directions of A that hold the share
    1 − (1 − ε) / ρ of its energy, with ρ averaged by size. The task setting leaves the head free.

    Ours: G has s = min(5a, `width`) columns and X is a sample of 4s inputs, which bounds the cost.
    A grouped convolution has a basis for each group, and s ≤ a. O gains nothing once ρ ≤ 1 − ε.
    Biases and batch norm move, as in the authors' code. `freeze` holds them, and may diverge.
    """

    family = "projection"
    sends = "weights; for each layer and task, a basis down and a sketch of its inputs up"
    passes = 1.1
    capturable = True

    threshold: float = hyper(0.87, "ε, the share to protect.", search=(0.5, 0.99), maximum=1)
    increment: float = hyper(0.001, "What ε gains with each task.", maximum=1)
    width: int = hyper(512, "The most columns s of a sketch.", minimum=1)
    freeze: bool = hyper(False, "Hold what no basis protects.", search=(True, False))

    bases: Weights = central()
    movable: list[str] = shared()

    def fit(self, client: Client) -> Update:
        if self.freeze and self.movable:
            for name, weight in client.model.named_parameters():
                weight.requires_grad &= name in self.movable
            for layer in client.model.modules():
                if getattr(layer, "track_running_stats", False):
                    layer.eval()
        return super().fit(client)

    def aggregate(self, server: Server, updates: Iterable[Update]) -> None:
        before = dict(self.weights)
        super().aggregate(server, updates)
        for name, basis in self.bases.items():
            self.weights[name] = before[name] + outside(self.weights[name] - before[name], basis)

    def end_task(self, server: Server) -> None:
        if server.task + 1 == server.settings.tasks:
            return
        total: Weights = {}
        rho: Weights = {}
        answers = server.ask(self.sketch, server.clients, self.bases)
        for client, (sketches, ratios) in zip(server.clients, answers, strict=True):
            total = add(total, sketches)
            rho = add(rho, ratios, server.sizes[client] / sum(server.sizes))
        epsilon = min(self.threshold + server.task * self.increment, 1)
        for name, sketch in total.items():
            self.bases[name] = extended(self.bases.get(name), sketch, 1 - (1 - epsilon) / rho[name])
        self.movable = [*self.bases, *self.free(server)]

    def sketch(self, client: Client, bases: Weights) -> tuple[Weights, Weights]:
        sketches, ratios = {}, {}
        # With a G that the server could draw too, it would solve a sketch for the inputs.
        secret = sha256(client.data.pixels.cpu().numpy().tobytes()).hexdigest()
        for name, x in layer_inputs(client, lambda *shape: 4 * self.columns(*shape)).items():
            if name not in self.free(client):
                (groups, n, a), residual = x.shape, outside(x, bases.get(name))
                gaussian = torch.randn(self.columns(groups, a), n, generator=client.rng(secret))
                sketches[name] = gaussian.to(x) @ residual
                ratios[name] = (residual.norm(dim=(1, 2)) / x.norm(dim=(1, 2))).nan_to_num()
        return sketches, ratios

    def columns(self, groups: int, a: int) -> int:
        return min(5 * a if groups == 1 else a, self.width)

    def free(self, party: Client | Server) -> list[str]:
        return ["head.weight", "head.bias"] if party.settings.setting == "task" else []
