"""A stand-in for Flower's grid that opens no socket, and on which a test can cause mishaps."""

from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

from flwr.app import Context, RecordDict
from flwr.common.serde import recorddict_from_proto, recorddict_to_proto
from flwr.supercore.task_identity import TaskIdentity

import fclbench
from fclbench.backends.flower.node import client_app
from fclbench.backends.flower.post import Post
from fclbench.backends.flower.simulation import answer, train_over
from fclbench.backends.flower.wire import Request
from fclbench.engine.failures import describe
from fclbench.studies.deployment.server import federate
from support.runs import Alone

TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1


class Grid:
    """Hands each message, in Flower's wire format, to a ClientApp with a new context.

    `mishap(site, request, reply)` gives the reply's content in its place, or None to lose it.
    """

    def __init__(self, app, configs, mishap=lambda site, request, reply: reply):
        self.app, self.configs, self.mishap = app, configs, mishap
        self.offline, self.sent, self.received = set(), defaultdict(list), defaultdict(list)
        self._replies = {}

    def get_nodes(self):
        return [
            SimpleNamespace(node_id=node, name=name, registered_at="")
            for node, name in enumerate(self.configs, 100)
            if name not in self.offline
        ]

    def push_messages(self, messages):
        for message in messages:
            node = message.metadata.dst_node_id
            site = list(self.configs)[node - 100]
            vars(message.metadata)["_message_id"] = number = f"{site} {len(self.sent[site])}"
            message.content = self._travelled(message.content, self.sent[site])
            reply = self.app(message, Context(1, node, self.configs[site], RecordDict(), {}))
            content = reply.content
            if message.metadata.message_type != "query":
                content = self.mishap(site, Request.of(message.content), content)
            if content is not None:
                reply.content = self._travelled(content, self.received[site])
                self._replies[number] = reply
            yield number

    def pull_messages(self, numbers):
        return [self._replies.pop(number) for number in numbers if number in self._replies]

    @staticmethod
    def _travelled(content, log):
        proto = recorddict_to_proto(content)
        log.append(proto.SerializeToString())
        return recorddict_from_proto(proto)


def simulate(job, home, mishap=lambda site, request, reply: reply):
    """What `--backend flower` does with a job, but for Flower's own runtime."""
    names = [str(client) for client in range(job.spec.settings.clients)]
    grid = Grid(client_app(answer, describe), {name: {} for name in names}, mishap)
    post = Post(grid, lambda: {client: 100 + client for client in range(len(names))})
    return train_over(post, Path(home), 2, job, Alone()), grid


def deployed(app, configs, **options):
    return Grid(fclbench.flower_apps(app)[1], configs, **options)


def run_app(app, grid, out, **config):
    config = {"out": str(out), "timeout": 5, "patience": 0} | config
    return federate(Path(app), grid, Context(1, 1, {}, RecordDict(), config))
