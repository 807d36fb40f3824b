"""FedAvg in Flower's simulation, with an Avalanche learner on each client and a client per core."""

import sys
from functools import partial
from typing import cast

import psutil
import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from loky import cpu_count
from torch import nn

from benchmarks.peers.drivers.jobs import BATCH_SIZE, LR, TASKS, FedAvgJob
from benchmarks.peers.drivers.learner import cnn4, score, task_loss
from benchmarks.peers.drivers.loaders import Pictures, scoring_batches, training_set
from benchmarks.peers.drivers.protocol import Outcome, serve


def run(job: FedAvgJob, seed: int) -> Outcome:
    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        sys.exit("Ray may probe other hosts, so it starts only where loopback is the one network.")
    torch.manual_seed(seed)
    outcomes: list[Outcome] = []
    run_simulation(
        server_app(job, outcomes),
        client_app(job),
        job.clients,
        backend_config={
            "client_resources": {"num_cpus": 1, "num_gpus": 0},
            "init_args": {
                "address": "local",
                "num_cpus": cpu_count(),
                "num_gpus": 0,
                "include_dashboard": False,
                "_node_ip_address": "127.0.0.1",
            },
        },
    )
    return outcomes[0]


def server_app(job: FedAvgJob, outcomes: list[Outcome]) -> ServerApp:
    app, model = ServerApp(), cnn4()
    images: list[int] = []
    accuracies: list[float] = []

    def count(replies: list[RecordDict], key: str) -> MetricRecord:
        images.extend(cast(int, reply.metric_records["metrics"][key]) for reply in replies)
        return MetricRecord()

    def evaluate(rounds_done: int, arrays: ArrayRecord) -> None:
        tasks_done, into_task = divmod(rounds_done, job.rounds)
        if tasks_done and not into_task:
            model.load_state_dict(arrays.to_torch_state_dict())
            accuracies.append(score(model, tasks_done - 1, partial(scoring_batches, job)))

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        FedAvg(
            fraction_evaluate=0.0,
            min_train_nodes=job.clients,
            min_available_nodes=job.clients,
            train_metrics_aggr_fn=count,
        ).start(grid, ArrayRecord(model.state_dict()), TASKS * job.rounds, evaluate_fn=evaluate)
        outcomes.append(Outcome(sum(images), accuracies[-1]))

    return app


def client_app(job: FedAvgJob) -> ClientApp:
    app = ClientApp()

    @app.train()
    def train(message: Message, context: Context) -> Message:
        round_number = cast(int, message.content.config_records["config"]["server-round"])
        task = (round_number - 1) // job.rounds
        images = training_set(job, task, int(context.node_config["partition-id"]))
        model = cnn4()
        model.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
        learn(model, images, task)
        reply = RecordDict()
        reply["arrays"] = ArrayRecord(model.state_dict())
        reply["metrics"] = MetricRecord({"num-examples": len(images)})
        return Message(reply, reply_to=message)

    return app


def learn(model: nn.Module, images: Pictures, task: int) -> None:
    """One epoch, without Avalanche's metrics and loggers. Only clients pay for its import."""
    from avalanche.benchmarks import benchmark_from_datasets
    from avalanche.benchmarks.utils import _make_taskaware_classification_dataset
    from avalanche.training import Naive
    from avalanche.training.plugins import EvaluationPlugin

    dataset = _make_taskaware_classification_dataset(images, task_labels=0)
    Naive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), LR),
        criterion=partial(task_loss, task=task),
        train_mb_size=BATCH_SIZE,
        evaluator=EvaluationPlugin(loggers=[]),
    ).train(benchmark_from_datasets(train=[dataset]).train_stream[0])


if __name__ == "__main__":
    serve(FedAvgJob, lambda job: [run(job, seed) for seed in job.seeds])
