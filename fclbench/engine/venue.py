"""What a process sets up to run a job's hooks, on either side of the federation."""

import torch

from fclbench.data.table import Mask
from fclbench.engine.job import Job
from fclbench.engine.runtime import seed_globals
from fclbench.engine.shelf import Shelf
from fclbench.federation.optimizers import make_optimizer
from fclbench.federation.party import Workbench
from fclbench.models.registry import build, weight_type
from fclbench.spec.seeds import stream_seed


class Venue:
    def __init__(self, job: Job, task_classes: Mask, is_site: bool = False) -> None:
        self.job, spec = job, job.spec
        # One machine can redo a run whose state is lost. A site could never rejoin it.
        self.shelf = Shelf(job.checkpoint / "state", durable=is_site or job.sites is not None)

        device = torch.device(job.device)
        seed_globals(stream_seed(spec.seed, "first weights"), torch.device("cpu"))
        # A site gets its weights from the server, and so downloads none.
        network = build(spec.settings, task_classes.shape[1], blank=is_site)
        network.to(device, weight_type(spec.settings))
        occurs = torch.from_numpy(task_classes)
        self.bench = Workbench(spec.settings, spec.seed, device, occurs, network)
        # The first optimiser imports much of torch, which is no part of any strategy's cost.
        make_optimizer(network.parameters(), spec.settings)
