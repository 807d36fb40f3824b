"""The exact Fisher, as fclbench's strategies take it."""

from collections.abc import Iterable

import torch
from torch import Tensor

from benchmarks.peers.drivers.fisher_case import CLASSES, images_of, network_of, settings_of, timed
from benchmarks.peers.drivers.jobs import FisherJob
from benchmarks.peers.drivers.protocol import Outcome, serve
from fclbench import Client, Images
from fclbench.federation.party import Moment, Workbench
from fclbench.federation.scratch import tensors_of
from fclbench.toolbox import fisher


def run(job: FisherJob) -> list[Outcome]:
    network, (pixels, labels) = network_of(job), images_of(job)
    images = Images(
        pixels=pixels, y=labels, task=torch.zeros_like(labels), index=torch.arange(len(labels))
    )
    task_classes = torch.ones(1, CLASSES, dtype=torch.bool)
    bench = Workbench(settings_of(job), 0, torch.device("cpu"), task_classes, network)

    def fisher_of_first(count: int) -> Iterable[Tensor]:
        moment = Moment(0, 0, "fit", 0)
        client = Client(0, bench, moment, lambda: tensors_of(network), lambda: images[:count])
        return fisher(client).values()

    return [timed(job, fisher_of_first)]


if __name__ == "__main__":
    serve(FisherJob, run)
