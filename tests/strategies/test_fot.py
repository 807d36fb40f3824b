from dataclasses import replace

import pytest
import torch

from fclbench import Network
from fclbench.strategies.fot import FederatedOrthogonalTraining
from fclbench.toolbox.subspaces import extended, outside
from support.clients import make_bench, make_client
from support.runs import play
from support.trials import BATCH_NORM, MLP_BYTES, assert_same, identical, run

OWN = {"threshold": 0.9, "increment": 0.02, "width": 24}


def bases_after(trial, task):
    """The server's bases, worked out from the uploads by the paper's rule."""
    bases = {}
    for each in range(task + 1):
        calls = trial.calls("sketch", task=each)
        sizes = [len(trial.data(call)[1]) for call in calls]
        for name in calls[0].answer[0]:
            a = sum(call.answer[0][name][0] for call in calls).T
            rho = sum(n * c.answer[1][name] for n, c in zip(sizes, calls, strict=True)) / sum(sizes)
            u, values, _ = torch.linalg.svd(a, full_matrices=False)
            share = 1 - (1 - 0.9 - 0.02 * each) / rho
            count = int((values.square().cumsum(0) / a.square().sum() <= share).sum()) + 1
            bases[name] = torch.cat([bases.get(name, u[:, :0]), u[:, : count * (share > 0)]], 1)
    return bases


@pytest.fixture(scope="module")
def trial():
    return run("fot", OWN, setting="domain")


def test_the_first_task_is_fedavgs(trial):
    assert identical(trial.weights_after(0), run("fedavg", setting="domain").weights_after(0))


@pytest.mark.parametrize("task", [1, 2])
def test_a_round_applies_the_part_of_the_mean_update_outside_the_basis(trial, task):
    calls, bases = trial.calls("fit", task=task, round=1), bases_after(trial, task - 1)
    before, after = calls[0].shared["weights"], trial.weights_after(task)
    assert list(bases) == ["body.1.weight", "body.3.weight", "head.weight"]
    for name, o in bases.items():
        mean = sum(c.answer.size * c.answer.weights[name] for c in calls)
        update = mean / sum(c.answer.size for c in calls) - before[name]
        assert (update @ o).norm() > 1e-4
        torch.testing.assert_close(o.T @ o, torch.eye(o.shape[1]).double())
        assert_same({name: after[name] - before[name]}, {name: update - update @ o @ o.T})


def test_a_sketch_lies_outside_the_basis_and_rho_is_the_residuals_share(trial):
    call, o = trial.calls("sketch", task=1)[0], bases_after(trial, 0)["body.1.weight"]
    x = trial.data(call)[0].flatten(1)
    sketch, rho = (part["body.1.weight"][0] for part in call.answer)
    residual = x - x @ o @ o.T
    torch.testing.assert_close(rho, residual.norm() / x.norm())
    assert (sketch @ o).abs().max() < 1e-9
    torch.testing.assert_close(sketch.norm() ** 2 / 24, residual.norm() ** 2, rtol=0.3, atol=0)


def test_it_is_charged_for_sketches_and_bases_and_clients_store_nothing(trial):
    metrics, fits, sketches = trial.record.metrics, trial.calls("fit"), trial.calls("sketch")
    assert metrics.bytes_up == len(fits) * MLP_BYTES + len(sketches) * 8 * (24 * 448 + 3)
    bases = [sum(o.nbytes for o in bases_after(trial, task).values()) for task in range(-1, 1)]
    assert len(sketches) == 6
    assert metrics.bytes_down == 3 * (6 * MLP_BYTES + sum(bases))
    assert metrics.stored_bytes == 0
    assert metrics.train_images == 2 * 3 * 60


@pytest.mark.parametrize("freeze", [True, False])
def test_freezing_holds_batch_norm_and_the_task_setting_leaves_the_head_free(freeze):
    trial = run("fot", OWN | {"freeze": freeze}, setting="task", tasks=2, rounds=1, **BATCH_NORM)
    first, last = trial.weights_after(0), trial.weights
    moved = {name for name in first if not torch.equal(first[name], last[name])}
    convolutions = {f"body.{layer}.weight" for layer in (0, 4, 8, 12)}
    assert set(trial.calls("sketch")[0].answer[0]) == convolutions
    assert moved == (convolutions | {"head.weight", "head.bias"} if freeze else set(first))


def test_a_depthwise_layer_answers_as_before_once_all_its_inputs_are_protected():
    torch.manual_seed(0)
    depthwise = torch.nn.Conv2d(3, 6, 5, groups=3, bias=False)
    body = torch.nn.Sequential(depthwise, torch.nn.Flatten())
    network = Network(body, torch.nn.Linear(6 * 12 * 12, 6)).double()
    client = make_client(replace(make_bench(setting="task"), pristine=network), count=2)
    client.data.pixels[..., 1] = client.data.pixels[:, :1, :, 1]  # Stripes span 5 of 25 dimensions.
    sketches, _ = FederatedOrthogonalTraining(OWN | {"width": 99}, None).sketch(client, {})
    basis = extended(None, sketches["body.0.weight"], torch.ones(3).double() - 1e-12)
    assert basis.any(1).sum(1).tolist() == [25, 5, 25]
    change = outside(torch.randn_like(depthwise.weight), basis)
    assert change[2:4].norm() > 1
    x = next(client.scan(client.data)).x
    assert torch.nn.functional.conv2d(x, change, groups=3).abs().max() < 1e-9


def test_the_server_cannot_draw_the_gaussians_of_a_sketch(monkeypatch):
    """They depend on the client's pixels, and not on the seed alone."""
    states, randn = [], torch.randn

    def noting(*shape, generator):
        states.append(generator.initial_seed())
        return randn(*shape, generator=generator)

    monkeypatch.setattr(torch, "randn", noting)
    for size in (20, 21):
        play("fot", tasks=2, rounds=1, clients=1, max_train=size)
    assert len(set(states)) == 2
