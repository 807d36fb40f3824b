"""Bad input exits with 2 before any training, with one message and no traceback."""

import re
import resource
import sys
from pathlib import Path

import pytest

from fclbench.spec.settings import Settings
from support.cli import fclbench
from support.runs import command

RUN = "run --scenario digits --strategy fedavg,fedqcl,fedcurv-dr"
NUMBERS = [key for key, value in Settings() if type(value) in (int, float)]
NUMBERS += ["tasks", "max_train", "fedqcl.v", "fedqcl.delta", "fedcurv-dr.interval"]


def refusal(line):
    done = fclbench(line)
    assert (done.code, done.out) == (2, "")
    assert not list(Path().rglob("seed*"))
    (message,) = [line for line in done.err.splitlines() if not line.startswith("Decoding")]
    return message


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "many", "", "true", "1,5"])
@pytest.mark.parametrize("key", NUMBERS)
def test_a_number_that_is_none(key, value):
    assert f"{key} = {value!r}" in refusal(f"{RUN} --set {key}={value}")


@pytest.mark.parametrize("key", sorted(set(NUMBERS) - {"memory", "eval_every", "fedqcl.delta"}))
def test_zero(key):
    assert f"{key} = '0'" in refusal(f"{RUN} --set {key}=0")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--set rouns=3", "Did you mean 'rounds'?"),
        ("--set fedqcl.detla=3", "Did you mean 'fedqcl.delta'?"),
        ("--set fedqlc.v=3", "Did you mean 'fedqcl'?"),
        ("--set er-fl.strength=3", "not among the strategies to run"),
        ("--set fedavg.strength=3", "Unknown setting 'fedavg.strength'"),
        ("--set strength=3", "STRATEGY.NAME"),
        ("--set rounds", "Write it as in --set rounds=10"),
        ("--set rounds=2 --set Rounds=3", "set twice"),
        ("--set fedqcl.v=1e39", "less than or equal to"),
        ("--set rounds=2.5", "valid integer"),
        ("--set participation=1.5", "less than or equal to 1"),
        ("--set fedcurv-dr.decay=2", "less than or equal to 1"),
        ("--set fedcurv-dr.anchor=last", "'task' or 'round'"),
        ("--set augment=perhaps", "valid boolean"),
        ("--set setting=klass", "'task', 'class' or 'domain'"),
        ("--set model=resnet", "Did you mean 'resnet18'?"),
        ("--set model=cnn4", "Set image_size to 16 or more"),
        ("--set tasks=11", "only 10 classes"),
        ("--set clients=100001", "less than or equal to 100000"),
        ("--set image_size=5000", "less than or equal to 1024"),
        ("--set rounds=100000 --set tasks=100", "tasks × rounds may be at most"),
        ("--scenario digts", "Did you mean 'digits'?"),
        ("--scenario absent.toml", "Check the path"),
        ("--strategy fedavgg", "Did you mean 'fedavg'?"),
        ("--strategy absent.py", "There is no file absent.py"),
        ("--profile paper", "Choose from: quick, smoke"),
        ("--seeds 0,x", "as in --seeds 0,1,2"),
        ("--seeds -1", "whole number from 0"),
        ("--seeds ''", "from 1 to 10,000 seeds"),
        ("--workers 0", "whole number from 1"),
        ("--device cuda:99", "There is no device 'cuda:99' here"),
        ("--device tpu", "Choose from: auto"),
        ("--backend slurm", "Choose from: local"),
        ("--out /proc/results", "Choose another --out"),
        ("--scenario wikiart --data-dir nowhere", "is not in the data folder"),
    ],
)
def test_the_message_names_the_cause(arguments, said):
    assert said in refusal(f"{RUN} {arguments}")


@pytest.mark.parametrize("line", ["run", "tune", "sweep --set alpha=1,2"])
@pytest.mark.parametrize(("backend", "module"), [("ray", "ray"), ("flower", "flwr")])
def test_a_backend_without_its_extra_gives_the_install_command(line, backend, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    message = refusal(f"{line} --scenario digits --strategy fedavg --backend {backend}")
    assert re.search(rf"is not installed. Run `pip install .*\[{backend}\]", message)


@pytest.mark.parametrize("key", ["clients", "tasks", "rounds", "image_size"])
def test_a_limit_is_refused_in_little_memory(key):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))

    done = command(*RUN.split(), "--set", f"{key}={10**15}", preexec_fn=cap_memory)
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: {key} = ")
