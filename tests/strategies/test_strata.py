from unittest.mock import patch

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.covariance import empirical_covariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch import nn

import fclbench
from fclbench import Network, Settings
from fclbench.engine.host import SCORE
from fclbench.federation.packing import Packed
from fclbench.federation.state import State
from fclbench.models.registry import build
from fclbench.spec import hyper
from fclbench.strategies.strata import Strata, features_and_stages
from support.clients import make_bench, make_client
from support.runs import CPU, play
from support.trials import MLP_BYTES, identical, run

WIDTH = 6


def staged(classes, settings):
    """It takes images of any size."""
    layers = nn.Conv2d(3, 2, 3), nn.ReLU(), nn.Conv2d(2, 4, 3), nn.AdaptiveAvgPool2d(1)
    return Network(nn.Sequential(*layers, nn.Flatten()), nn.Linear(4, classes))


def plain(classes, settings):
    return Network(nn.Identity(), nn.Linear(settings.inputs, classes))


def strategy(shared=None, **own):
    packed = {name: Packed.of(value) for name, value in (shared or {}).items()}
    state = State("client", lambda field: packed.get(field.name), CPU)
    return Strata(hyper.resolve(Strata, "strata", own), state)


@pytest.fixture(scope="module")
def table():
    """Three classes of unequal size, which move from era to era."""
    random = np.random.default_rng(0)
    label, era = random.choice(3, 300, p=[0.6, 0.3, 0.1]), np.arange(300) % 3
    x = random.normal(size=(3, 3, WIDTH))[era, label] + random.normal(size=(300, WIDTH))
    x = (x @ random.normal(size=(WIDTH, WIDTH))).astype(np.float32)
    return {"image": x, "label": label, "era": era, "part": np.repeat(["train", "test"], [240, 60])}


def posteriors(table, own, task=None, order=(0, 1, 2), precision="float64", **settings):
    """Of the test rows, after a run in which h is a row itself."""
    keys = {"task": "era", "split": "part", "order": order, "model": f"{__name__}:plain"}
    settings |= {"max_train": "all", "pretrained": True, "precision": precision}
    settings |= {f"strata.{name}": value for name, value in own.items()}
    played = play("strata", scenario=fclbench.scenario("table", table, **keys), **settings)
    bench = make_bench()
    bench.pristine = Network(nn.Identity(), nn.Linear(WIDTH, 3))
    x = torch.from_numpy(table["image"][-60:]).to(getattr(torch, precision))
    fitted = strategy(played.calls(SCORE)[-1].shared, **own)
    return fitted.predict(make_client(bench), x, task).exp().numpy()


class Shrunken:
    """scikit-learn weighs these by the groups' shares, so a pull on each is one on their sum."""

    def __init__(self, pull):
        self.pull = pull

    def fit(self, x):
        own = empirical_covariance(x) if len(x) > 1 else np.zeros((WIDTH, WIDTH))
        floor = 1e-4 * own.diagonal().mean()
        self.covariance_ = own + self.pull * np.diag(own.diagonal() + floor)


def central(table, shrinkage):
    """scikit-learn's LDA on all training rows, with a group for each era and class."""
    estimator = Shrunken(shrinkage * WIDTH / 240)
    model = LinearDiscriminantAnalysis("lsqr", covariance_estimator=estimator)
    groups = 3 * table["era"] + table["label"]
    return model.fit(table["image"][:240].astype(float), groups[:240])


@pytest.mark.parametrize(
    "settings", [{"clients": 1}, {"clients": 40, "alpha": 0.3, "order": (2, 0, 1)}], ids=str
)
def test_it_is_central_lda_summed_over_tasks_whatever_the_clients_and_the_order(table, settings):
    expected = central(table, 5).predict_proba(table["image"][240:]).reshape(-1, 3, 3).sum(1)
    found = posteriors(table, {"shrinkage": 5, "pooling": 0}, **settings)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_given_task_leaves_only_its_own_strata(table):
    joint = central(table, 1).predict_proba(table["image"][240:])[:, 3:6]
    found = posteriors(table, {"pooling": 0}, task=1, setting="task")
    np.testing.assert_allclose(found, joint / joint.sum(1, keepdims=True), atol=1e-9)


def test_pooling_adds_so_many_images_at_the_classs_mean(table):
    model, x, label = central(table, 1), table["image"].astype(float), table["label"][:240]
    counts = 240 * model.priors_[:, None]
    class_means = np.tile([x[:240][label == c].mean(0) for c in range(3)], (3, 1))
    means = (counts * model.means_ + 20 * class_means) / (counts + 20)
    offsets = x[240:, None] - means
    distances = (offsets @ np.linalg.inv(model.covariance_) * offsets).sum(2)
    joint = (counts.T * np.exp(-distances / 2)).reshape(-1, 3, 3).sum(1)
    expected = joint / joint.sum(1, keepdims=True)
    np.testing.assert_allclose(posteriors(table, {"pooling": 20}), expected, atol=1e-9)


def test_in_float32_a_large_offset_and_a_constant_feature_do_no_harm(table):
    x = table["image"].copy()
    x[:, 0] = 0.1
    exact = posteriors(table | {"image": x}, {})
    found = posteriors(table | {"image": x + 1000}, {}, precision="float32")
    np.testing.assert_allclose(found, exact, atol=0.01)


def test_with_one_image_in_each_stratum_it_is_the_nearest_neighbour(table):
    part = np.array(["unused"] * 240 + ["test"] * 60)
    kept = np.unique(3 * table["era"][:240] + table["label"][:240], return_index=True)[1]
    part[kept] = "train"
    x = table["image"]
    nearest = kept[((x[240:, None] - x[kept]) ** 2).sum(2).argmin(1)]
    few = {name: each[part != "unused"] for name, each in (table | {"part": part}).items()}
    found = posteriors(few, {"pooling": 0}, precision="float32")
    assert found.argmax(1).tolist() == table["label"][nearest].tolist()


@pytest.mark.parametrize(
    ("model", "channels"),
    [
        ("mlp", []),
        ("cnn4", [16, 32, 64, 128]),
        ("resnet18", [64, 128, 256, 512]),
        ("efficientnet-b0", [32, 16, 24, 40, 80, 112, 192, 320, 1280]),
    ],
)
def test_the_stages_of_the_built_in_models(model, channels):
    with torch.device("meta"):
        network = build(Settings(model=model, image_size=32, pretrained=False), 2).eval()
        _, stages = features_and_stages(network, torch.zeros(2, 3, 32, 32))
    assert [stage.shape[1] for stage in stages] == channels
    assert not any(layer._forward_hooks for layer in network.modules())


def test_h_by_hand_with_a_grid_that_does_not_divide_the_map():
    bench = make_bench(augment=True)
    bench.pristine = network = staged(6, None).double().requires_grad_(False)
    x = torch.randn(3, 3, 7, 7).double()

    def h(x):
        stage, halves = network.body[:2](x), (slice(3), slice(3, 5))
        cells = [stage[:, :, rows, columns].flatten(2) for rows in halves for columns in halves]
        means = torch.stack([cell.mean(2) for cell in cells], 2)
        deviations = torch.stack([cell.std(2, correction=0) for cell in cells], 2)
        return torch.cat([network.body(x), means.flatten(1), deviations.flatten(1)], 1)

    def described(shared=None, **own):
        return strategy(shared, **{"width": 35} | own).describe(make_client(bench), x)

    torch.testing.assert_close(described(mirror=False), h(x))
    torch.testing.assert_close(described(), (h(x) + h(x.flip(3))) / 2)
    enlarged = network.body(F.interpolate(x, 14, mode="bicubic"))
    torch.testing.assert_close(described({"enlarged_side": 14}, width=0, mirror=False), enlarged)
    bench.settings = bench.settings.model_copy(update={"augment": False})
    torch.testing.assert_close(described(), h(x))


def test_very_many_features_are_averaged_down():
    bench = make_bench()
    bench.pristine = Network(nn.Identity(), nn.Linear(5000, 6))
    h = strategy().describe(make_client(bench), torch.arange(5000.0)[None])
    assert h[0].tolist() == [*range(1, 4998, 3), 4998.5]


@pytest.mark.parametrize(
    ("settings", "side"),
    [
        ({}, 16),
        ({"strata.zoom": 100}, 224),
        ({"pretrained": False}, None),
        ({"model": "support.networks:tiny"}, None),
    ],
    ids=str,
)
def test_images_are_enlarged_for_a_pretrained_network_that_takes_them(settings, side):
    base = {"model": f"{__name__}:staged", "pretrained": True, "tasks": 1, "max_train": 10}
    with patch.object(Strata, "predict", fclbench.Strategy.predict):
        played = play("strata", **base | {"strata.width": 1, "rounds": 1} | settings)
    assert played.calls("summarise")[0].shared.get("enlarged_side") == side


@pytest.mark.parametrize(("online", "epochs"), [(False, 3), (True, 1)])
def test_only_the_first_task_is_trained_and_it_is_fedavgs_with_more_epochs(online, epochs):
    trial = run("strata", online=online)
    assert {call.task for call in trial.calls("fit")} == {0}
    assert identical(trial.weights, run("fedavg", online=online, epochs=epochs).weights_after(0))


def test_a_pretrained_model_costs_one_call_a_task_and_one_download():
    with patch("fclbench.models.registry._NEVER_PRETRAINED", set()):
        trial = run("strata", pretrained=True, precision="float32")
    metrics, calls = trial.record.metrics, trial.calls("summarise")
    assert {call.hook for call in trial.exchanges} == {"summarise", SCORE}
    groups = sum(len(trial.data(call)[1].unique()) for call in calls)
    assert metrics.bytes_up == 3 * 3 * 4 * 128 * 129 // 2 + groups * (4 * (128 + 1) + 8 + 8)
    assert (metrics.bytes_down, metrics.stored_bytes) == (3 * MLP_BYTES // 2, 0)
    assert metrics.train_images == 0


@pytest.mark.filterwarnings("error:No complete tensor")
def test_predict_and_export_reproduce_the_record_in_bfloat16(table, tmp_path):
    scenario = fclbench.scenario("table", table, task="era", split="part", precision="bfloat16")
    (record,) = fclbench.run(scenario, "strata", settings={"rounds": 1}, out=tmp_path, workers=1)
    x = torch.from_numpy(table["image"][240:])
    predicted = fclbench.predict(tmp_path, x).label.astype(int)
    assert (predicted == table["label"][240:]).mean() == pytest.approx(record.metrics.accuracy)
    program = torch.export.load(fclbench.export(tmp_path)).module()
    assert program(x).argmax(1).tolist() == predicted.tolist()
