from collections.abc import Iterator
from contextlib import ExitStack, suppress
from math import ceil, isqrt

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fclbench import Batch, Client, Network, Server, Strategy, Struct, central, hyper, shared
from fclbench.toolbox import class_sums, from_triangle, to_triangle

PRETRAINING_SIDE = 224
MOST_FEATURES = 2048
"""The network's own features are averaged down to this, since S grows with their square."""


class Groups(Struct):
    """Groups of images, each of one task and one class. A field has a row for each group."""

    tasks: Tensor
    classes: Tensor
    counts: Tensor
    means: Tensor


class Discriminant(Struct):
    """(h − centre) weights + biases is each stratum's log-posterior, but for a constant."""

    centre: Tensor
    weights: Tensor
    biases: Tensor
    tasks: Tensor
    classes: Tensor


class Strata(Strategy):
    """Fit a Gaussian to each task's classes, on all depths of a frozen network (our own method).

        p(c | h) ∝ Σ_t n_tc Normal(h; μ_tc, C)
        μ_tc = (n_tc m_tc + ρ m_c) / (n_tc + ρ)
        C = (S + κ (d / N) diag S) / N

    A stratum is the n_tc images of task t and class c, and m_tc is their mean h. m_c is the class's
    mean over all tasks, and S the scatter of all N images about their strata's means. Clients send
    their parts of these once a task. The parts add up exactly, so for a given network the result
    depends neither on who holds an image nor on the order of the tasks. In the task setting, the
    sum over t has only the given task.

    The d numbers of h are the network's features, and each earlier stage's channel means and
    deviations over a coarse grid. A pretrained network is never trained, and sees small images
    enlarged. Any other learns the first task alone, by FedAvg with more local epochs. Where the
    scenario augments, and so takes a mirrored image to keep its class, h is the mean of the
    image's and its mirror image's.

    It builds on streaming LDA (Hayes and Kanan, 2020), on LayUP's features from several layers
    (Ahrens et al., 2024), and on the federated sums and the frozen network of `ridge`.

    No image or h is kept, but the sums are not private. The mean of a single image is its h, and
    the scatter of fewer than d images gives away the space that theirs span.
    """

    family = "closed form"
    sends = "feature scatter and class means up for each task; weights only to learn the first"
    passes = 0.6

    shrinkage: float = hyper(
        1.0, "κ, the pull of C to its diagonal.", search=(0.1, 3.0), minimum=0.001
    )
    pooling: float = hyper(100.0, "ρ, the pull of a stratum's mean to its class's, in images.")
    width: int = hyper(
        1024,
        "The stages get the finest grid that adds at most this to d, or else 1×1; 0 for no stages.",
        maximum=8192,
    )
    zoom: float = hyper(2.0, "Enlarges a pretrained network's images, up to 224 px.", minimum=1)
    mirror: bool = hyper(True, "Average h with the mirror image's, if the scenario augments.")
    effort: int = hyper(3, "Multiplies the first task's local epochs, unless online.", minimum=1)

    scatter: Tensor | None = central()
    """The triangle of S."""
    strata: Groups | None = central()
    enlarged_side: int | None = shared()
    discriminant: Discriminant | None = shared()

    def begin_task(self, server: Server) -> None:
        settings = server.settings
        if server.task == 0 and settings.pretrained and not settings.inputs:
            side = min(round(self.zoom * settings.image_size), PRETRAINING_SIDE)
            if side > settings.image_size and takes_side(server, side):
                self.enlarged_side = side

    def round(self, server: Server) -> None:
        if server.task == 0 and not server.settings.pretrained:
            super().round(server)

    def batches(self, client: Client) -> Iterator[Batch]:
        for _ in range(1 if client.settings.online else self.effort):
            yield from super().batches(client)

    def end_task(self, server: Server) -> None:
        parts, scatter = [], self.scatter
        for part, own in server.ask(self.summarise, server.clients):
            parts.append(part)
            scatter = own if scatter is None else scatter + own
        reported = joined(parts)
        strata, between = merged(server.task, reported.classes, reported.counts, reported.means)
        self.scatter = between if scatter is None else scatter + between
        self.strata = joined([self.strata, strata]) if self.strata else strata
        self.discriminant = self.solve(self.strata, self.scatter)

    def summarise(self, client: Client) -> tuple[Groups, Tensor]:
        client.model.eval()
        with torch.no_grad(), client.autocast():
            h = torch.cat([self.describe(client, batch.x) for batch in client.scan(client.data)])
        return merged(client.task, client.data.y, h.new_ones(len(h)), h)

    def solve(self, strata: Groups, scatter: Tensor) -> Discriminant:
        # On the CPU, since not every device has float64.
        n, m = strata.counts.cpu().double(), strata.means.cpu().double()
        total, d = n.sum(), m.shape[1]
        centre = n @ m / total
        _, places, _, class_means = by_class(strata.classes.cpu(), n, m)
        means = m.lerp(class_means[places], self.pooling / (n[:, None] + self.pooling)) - centre

        upper = from_triangle(scatter.cpu().double(), d, d)
        covariance = upper.add_(upper.triu(1).T).div_(total)
        variances = covariance.diagonal()
        floor = 1e-4 * variances.mean() + 1e-12  # A dead unit has no variance.
        variances += self.shrinkage * d / total * (variances + floor)

        weights = torch.linalg.solve(covariance, means.T).contiguous()
        biases = n.log() - (means * weights.T).sum(1) / 2
        centre, weights, biases = (each.to(scatter) for each in (centre, weights, biases))
        return Discriminant(centre, weights, biases, strata.tasks, strata.classes)

    def predict(self, client: Client, x: Tensor, task: int | None) -> Tensor:
        if (fitted := self.discriminant) is None:
            return super().predict(client, x, task)
        h = self.describe(client, x)
        limits = torch.finfo(h.dtype)
        with torch.autocast(client.device.type, enabled=False):  # Large terms cancel.
            scores = (h - fitted.centre) @ fitted.weights + fitted.biases
            if task is not None:
                scores = scores.masked_fill(fitted.tasks != task, limits.min)
            classes = client.model.head.out_features
            posteriors, _ = class_sums(scores.softmax(1).T, fitted.classes, classes)
        return posteriors.T.clamp(min=limits.tiny).log()

    def describe(self, client: Client, x: Tensor) -> Tensor:
        """Each image's h."""
        if self.enlarged_side:
            x = F.interpolate(x, self.enlarged_side, mode="bicubic")
        h = self.describe_view(client, x)
        if self.mirror and client.settings.augment:
            h = (h + self.describe_view(client, x.flip(3))) / 2
        return h

    def describe_view(self, client: Client, x: Tensor) -> Tensor:
        features, stages = features_and_stages(client.model, x)
        run = ceil(features.shape[1] / MOST_FEATURES)
        parts = [F.avg_pool1d(features.to(x.dtype), run, ceil_mode=True)]
        if self.width and (earlier := stages[:-1]):  # The features come from the last.
            grid = max(isqrt(self.width // sum(2 * each.shape[1] for each in earlier)), 1)
            parts += [part for each in earlier for part in self.moments(each.to(x.dtype), grid)]
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    def moments(self, stage: Tensor, grid: int) -> tuple[Tensor, ...]:
        """Each channel's mean and deviation in each cell of the grid."""
        cell = [ceil(side / grid) for side in stage.shape[2:]]
        mean, square = (F.avg_pool2d(each, cell, ceil_mode=True) for each in (stage, stage * stage))
        return mean, (square - mean * mean).clamp(min=0).sqrt()


def by_class(labels: Tensor, counts: Tensor, means: Tensor) -> tuple[Tensor, ...]:
    """The classes among these groups, each group's place in them, and their counts and means."""
    classes, places = labels.unique(return_inverse=True)
    totals, _ = class_sums(counts[:, None], places, len(classes))
    sums, _ = class_sums(counts[:, None] * means, places, len(classes))
    return classes, places, totals[:, 0], sums / totals


def merged(task: int, labels: Tensor, counts: Tensor, means: Tensor) -> tuple[Groups, Tensor]:
    """One group for each class, and the triangle of the scatter that merging adds.

    A client merges its images, and the server the clients' groups. Unlike raw products, scatter
    about the means loses nothing to cancellation, so it can travel in float32.
    """
    classes, places, totals, class_means = by_class(labels, counts, means)
    offsets = (means - class_means[places]).mul_(counts[:, None].sqrt())
    groups = Groups(torch.full_like(classes, task), classes, totals, class_means)
    return groups, to_triangle(offsets.T @ offsets)


def joined(parts: list[Groups]) -> Groups:
    return Groups(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def features_and_stages(model: Network, x: Tensor) -> tuple[Tensor, list[Tensor]]:
    """`model.features(x)`, and the N×C×H×W output of each stage of the body, from one pass.

    A stage is a run of the body's own children whose outputs have the same number of channels.
    A body without such outputs has no stages.
    """
    stages: list[Tensor] = []

    def keep(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim == 4:
            if stages and stages[-1].shape[1] == output.shape[1]:
                stages.pop()
            stages.append(output[: x.shape[0]])  # `features` may double a lone image.

    with ExitStack() as hooks:
        for layer in model.body.children():
            hooks.enter_context(layer.register_forward_hook(keep))
        return model.features(x), stages


@torch.no_grad()
def takes_side(server: Server, side: int) -> bool:
    """A network that flattens its maps, or embeds positions, is bound to one size of image."""
    model = server.model.eval()
    with suppress(AssertionError, RuntimeError, ValueError):
        model(model.head.weight.new_zeros(2, 3, side, side))
        return True
    return False
