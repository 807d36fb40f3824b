"""FedAvg as research repositories write it: one client after another, over DataLoaders."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import torch
from torch import nn
from torch.utils.data import DataLoader

from benchmarks.peers.drivers.jobs import BATCH_SIZE, LR, TASKS, FedAvgJob
from benchmarks.peers.drivers.learner import Batches, cnn4, score, task_loss
from benchmarks.peers.drivers.loaders import scoring_batches, training_set
from benchmarks.peers.drivers.protocol import Outcome, serve


def run(job: FedAvgJob, seed: int) -> Outcome:
    torch.manual_seed(seed)
    model, images = cnn4(), 0
    for task in range(TASKS):
        sets = [training_set(job, task, client) for client in range(job.clients)]
        loaders = [DataLoader(own, BATCH_SIZE, shuffle=True) for own in sets]
        for _ in range(job.rounds):
            play_round(model, loaders, task)
            images += sum(map(len, sets))
        accuracy = score(model, task, partial(scoring_batches, job))
    return Outcome(images, accuracy)


def play_round(model: nn.Module, loaders: Sequence[Batches], task: int) -> None:
    start, uploads = deepcopy(model.state_dict()), []
    for loader in loaders:
        model.load_state_dict(start)
        optimizer = torch.optim.SGD(model.parameters(), LR)
        for x, y in loader:
            optimizer.zero_grad()
            task_loss(model(x), y, task).backward()
            optimizer.step()
        uploads.append(deepcopy(model.state_dict()))
    model.load_state_dict({key: sum(each[key] for each in uploads) / len(uploads) for key in start})


if __name__ == "__main__":
    serve(FedAvgJob, lambda job: [run(job, seed) for seed in job.seeds])
