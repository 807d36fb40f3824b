"""The exact Fisher from Avalanche's EWC at batch size 1, in the faster of two memory layouts."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from avalanche.training.plugins import EWCPlugin
from torch import Tensor, nn
from torch.utils.data import TensorDataset
from torchvision import models

from benchmarks.peers.drivers.fisher_case import CLASSES, images_of, network_of, timed
from benchmarks.peers.drivers.jobs import FisherJob
from benchmarks.peers.drivers.protocol import Outcome, serve
from fclbench.data.augment import normalise


def run(job: FisherJob) -> list[Outcome]:
    outcomes = [run_in(layout, job) for layout in (torch.contiguous_format, torch.channels_last)]
    return [min(outcomes, key=lambda outcome: outcome.seconds or 0)]


def run_in(layout: torch.memory_format, job: FisherJob) -> Outcome:
    model, (pixels, labels) = stock_network(job), images_of(job)
    nn.utils.convert_conv2d_weight_memory_format(model, layout)
    x, tasks = normalise(pixels, torch.float32).contiguous(), torch.zeros_like(labels)
    plugin, optimizer = EWCPlugin(ewc_lambda=1.0), torch.optim.SGD(model.parameters())

    def fisher_of_first(count: int) -> Iterable[Tensor]:
        images = TensorDataset(x[:count], labels[:count], tasks[:count])
        found = plugin.compute_importances(model, F.cross_entropy, optimizer, images, "cpu", 1)
        return [importance.data for importance in found.values()]

    return timed(job, fisher_of_first)


def stock_network(job: FisherJob) -> nn.Module:
    """torchvision's own layers, with the stem and the weights of fclbench's network."""
    ours = network_of(job)
    model: nn.Module = models.get_model(job.model.replace("-", "_"), num_classes=CLASSES)
    if isinstance(model, models.ResNet):
        model.conv1, model.maxpool = ours.body.conv1, ours.body.maxpool
    model.load_state_dict(dict(zip(model.state_dict(), ours.state_dict().values(), strict=True)))
    return model


if __name__ == "__main__":
    serve(FisherJob, run)
