import pytest
import torch

from fclbench.measure.meter import detect
from fclbench.spec.catalogue import CORE
from support.repeats import NOISY, PLAIN, interrupt, job_of, outcome, own_settings, train_alone
from support.runs import play

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs CUDA")

ON_GPU = NOISY | {"device": "cuda:0"}


@pytest.mark.usefixtures("_save_every_round")
@pytest.mark.parametrize("strategy", CORE)
def test_a_run_repeats_and_resumes(strategy, tmp_path):
    first, second, resumed = (job_of(strategy, tmp_path / name, **ON_GPU) for name in "abc")
    for round in range(1, resumed.spec.total_rounds + 1):
        interrupt(resumed, round)
    reference = outcome(train_alone(first))
    assert outcome(train_alone(second)) == reference
    assert outcome(train_alone(resumed)) == reference


def test_workers_change_nothing(tmp_path):
    first, second = (job_of("fedqcl", tmp_path / name, **ON_GPU) for name in "ab")
    assert outcome(train_alone(first, workers=2)) == outcome(train_alone(second))


@pytest.mark.parametrize("strategy", CORE)
def test_the_weights_agree_with_the_processors(strategy):
    # Without dropout, whose masks differ by device, and in float64, so that no ReLU flips.
    settings = PLAIN | own_settings(strategy) | {"model": "cnn4", "image_size": 32}
    settings |= {"augment": True, "precision": "float64"}
    gpu, cpu = (play(strategy, device=device, **settings) for device in ("cuda:0", "cpu"))
    torch.testing.assert_close(gpu.weights, cpu.weights, rtol=1e-5, atol=1e-7)


def test_the_meter_is_that_of_the_device():
    hardware, meter = detect("cuda:0")
    assert torch.cuda.get_device_name(0) in hardware.name
    if meter is None:
        pytest.skip("the driver shows no meter for this device")
    x = torch.ones(4096, 4096, device="cuda:0")
    assert any((x @ x).sum().item() and meter.read() > 0 for _ in range(10_000))
