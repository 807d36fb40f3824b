import pytest
from reference.remake import RECORDS, SETTINGS, run
from typer.testing import CliRunner

from fclbench.cli import app
from fclbench.results.columns import FRACTIONS
from fclbench.results.store import find_records
from fclbench.spec.catalogue import CORE
from fclbench.strategies.fedqcl import FedQCL
from support.records import write_records

# A few images' worth, and less than any method differs from FedAvg.
TOLERANCES = ("accuracy=0.5", "forgetting=0.5", "disparity=0.5", "bytes=0", "train_images=1")


def compare(baseline, new):
    options = [f"--tolerance={each}" for each in TOLERANCES]
    arguments = ["compare", str(baseline), str(new), *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def both_ways(baseline, new):
    """A method that stops acting may well score higher, so a gain needs explaining too."""
    return [compare(baseline, new), compare(new, baseline)]


def stored(strategy):
    return find_records([RECORDS / strategy])


def test_the_core_strategies_give_their_reference_results(tmp_path):
    run("core", tmp_path)
    for result in both_ways(RECORDS, tmp_path):
        assert result.exit_code == 0, (
            f"{result.stdout}\nIf this change is meant, run `python tests/reference/remake.py`."
        )


def test_fedqcl_without_its_queues_is_caught(tmp_path):
    class NoQueues(FedQCL):
        def fit(self, client):
            self.queues = dict.fromkeys(self.queues, 0.0)
            return super().fit(client)

    reference = stored("fedqcl")[0]
    settings = {key: value for key, value in SETTINGS.items() if "." not in key}
    settings["noqueues.delta"] = reference.settings["fedqcl.delta"]
    disguise = {"strategy": "fedqcl", "settings": reference.settings}
    broken = [each.model_copy(update=disguise) for each in run(NoQueues, tmp_path, settings)]
    result = compare(RECORDS / "fedqcl", write_records(tmp_path / "broken", broken))
    assert result.exit_code == 1
    assert "accuracy; forgetting" in " ".join(result.stdout.split())


@pytest.mark.parametrize("strategy", [name for name in CORE if name != "fedavg"])
def test_a_method_that_scored_like_fedavg_would_be_caught(strategy, tmp_path):
    records = stored(strategy)
    for record, plain in zip(records, stored("fedavg"), strict=True):
        scores = plain.metrics.model_dump(include=set(FRACTIONS))
        record.metrics = record.metrics.model_copy(update=scores)
    results = both_ways(RECORDS / strategy, write_records(tmp_path, records))
    assert any(result.exit_code == 1 for result in results)
