import pytest
import torch
from torch import Tensor

from fclbench import Strategy, local, shared
from fclbench.errors import StrategyError
from support.trials import run


class Echo(Strategy):
    signal: int = shared(0)
    asked: int = local(0)

    def echo(self, client, *args, **kwargs):
        self.asked += 1
        return client.id, self.signal, self.asked, args, kwargs

    def spoil(self, client, tensor: Tensor):
        return tensor.add_(1).sum().item()

    def train_and_draw(self, client, count):
        for _ in range(count):
            self.fit(client)
            torch.rand(())

    def roll(self, client):
        return torch.rand((), generator=client.rng("dice")).item(), torch.rand(()).item()


@pytest.fixture
def one_round(monkeypatch):
    """Play `script(strategy, server)` as a run's only round. Gives its result and the record."""

    def play(script):
        results = []
        monkeypatch.setattr(Echo, "round", lambda *both: results.append(script(*both)))
        record = run(Echo, tasks=1, rounds=1).record
        return results[0], record

    return play


def test_each_client_answers_once_in_client_order(one_round):
    answers, _ = one_round(lambda self, server: list(server.ask(self.echo, [2, 0, 2], 1, key="k")))
    assert answers == [(0, 0, 1, (1,), {"key": "k"}), (2, 0, 1, (1,), {"key": "k"})]


def test_arguments_and_answers_are_counted_for_each_client_even_if_unread(one_round):
    _, record = one_round(lambda self, server: server.ask(self.echo, [0, 1], torch.zeros(25)))
    assert record.metrics.bytes_up == 2 * 100
    assert record.metrics.bytes_down == 2 * 100


def test_each_client_gets_its_own_copy_of_the_arguments(one_round):
    tensor = torch.zeros(1)
    sums, _ = one_round(lambda self, server: list(server.ask(self.spoil, range(3), tensor)))
    assert (sums, tensor.item()) == ([1, 1, 1], 0)


def test_unread_calls_run_before_the_next_and_their_answers_keep(one_round):
    def script(self, server):
        first = server.ask(self.echo, [0, 1])
        second = server.ask(self.echo, [1, 2])
        return [(client, asked) for client, _, asked, *_ in [*second, *first]]

    assert one_round(script)[0] == [(1, 2), (2, 1), (0, 1), (1, 1)]


def test_clients_see_shared_state_as_it_was_at_the_time_of_asking(one_round):
    def script(self, server):
        self.signal = 1
        answers = server.ask(self.echo, [0, 1])
        self.signal = 2
        return [signal for _, signal, *_ in [*answers, *server.ask(self.echo, [0])]]

    assert one_round(script)[0] == [1, 1, 2]


def test_no_two_calls_share_their_random_numbers(one_round):
    def script(self, server):
        return [n for _ in range(2) for pair in server.ask(self.roll, [0, 1]) for n in pair]

    numbers, _ = one_round(script)
    assert len(set(numbers)) == 8
    assert one_round(script)[0] == numbers


def test_what_a_call_draws_moves_neither_the_servers_random_numbers_nor_its_model(one_round):
    def script(self, server, count):
        model = server.model
        list(server.ask(self.train_and_draw, [0], count))
        return torch.rand(()).item(), model.head.bias.tolist()

    idle, _ = one_round(lambda self, server: script(self, server, 0))
    assert one_round(lambda self, server: script(self, server, 3))[0] == idle


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda self, server: server.ask(lambda client: 0, [0]), "a method of the strategy"),
        (lambda self, server: server.ask(self.echo, [3]), "clients from 0 to 2"),
        (lambda self, server: server.ask(self.echo, [-1]), "clients from 0 to 2"),
        (lambda self, server: server.ask(self.echo, [0], server), "A Server cannot be kept or"),
    ],
)
def test_a_wrong_question_is_refused(one_round, script, message):
    with pytest.raises(StrategyError, match=message):
        one_round(script)
