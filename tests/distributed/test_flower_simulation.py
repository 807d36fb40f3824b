"""`--backend flower`, on a machine that has no route out."""

import psutil
import pytest

import fclbench
from fclbench.results.store import find_records
from fclbench.spec.catalogue import CORE
from support.parties import Party, machines
from support.repeats import outcome


@pytest.fixture
def cluster():
    with machines() as made:
        yield made


def test_the_flag_gives_the_local_runs_and_leaves_no_process(cluster, tmp_path):
    machine, strategies = Party(cluster, cluster.head), [*CORE, "fot"]
    (machine.disk / "ray_bootstrap_config.yaml").unlink()  # The flag must bring its own.
    settings = {"tasks": 2, "rounds": 2, "fedcurv-dr.interval": 2, "max_train": 60}
    options = " ".join(f"--set {key}={value}" for key, value in settings.items())
    line = f"fclbench run --scenario digits --strategy core,fot {options} --backend flower"
    machine.do(f"{line} --workers 1")
    local = fclbench.run("digits", strategies, settings=settings, out=tmp_path, workers=1)
    records = {record.strategy: record for record in find_records([machine.disk / "results"])}
    for here in local:
        there = records[here.strategy]
        assert (there.environment.backend, outcome(there)) == ("flower", outcome(here))
        assert there.carried.up == pytest.approx(there.metrics.bytes_up, rel=0.02)
        assert there.carried.down == pytest.approx(there.metrics.bytes_down, rel=0.02)
    orphans = machine.machine.first_process.children()
    assert [each for each in orphans if each.status() != psutil.STATUS_ZOMBIE] == []
