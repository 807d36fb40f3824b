"""The reference runs. To replace the stored records: `python tests/reference/remake.py`."""

import shutil
import tempfile
from pathlib import Path

import fclbench
from fclbench.results.columns import COSTS
from fclbench.results.store import write_record

RECORDS = Path(__file__).parent / "records"
SEEDS = (0, 1, 2)
SETTINGS = {
    "tasks": 3,
    "rounds": 2,
    "eval_every": 0,
    # Processors round differently, but in float64 by far too little to change a prediction.
    "precision": "float64",
    # Strong enough that in so short a run each method's scores stand apart from FedAvg's.
    "fedcurv-dr.strength": 5,
    "lwf-fl.strength": 3,
}


def run(strategy, out, settings=SETTINGS):
    return fclbench.run(
        "digits", strategy, seeds=SEEDS, settings=settings, out=out, device="cpu", workers=1
    )


def remake():
    with tempfile.TemporaryDirectory() as out:
        records = run("core", out)
    if lost := [record for record in records if record.status != "complete"]:
        raise SystemExit(
            f"{lost[0].strategy} {lost[0].status}, so the references stay as they are."
        )
    shutil.rmtree(RECORDS, ignore_errors=True)
    for record in records:
        # Without what depends on the machine, no timing can enter a comparison.
        metrics = record.metrics.model_copy(update=dict.fromkeys(COSTS))
        lean = record.model_copy(update={"metrics": metrics, "energy": None, "rounds": []})
        write_record(RECORDS / record.strategy / f"seed{record.seed}", lean)


if __name__ == "__main__":
    remake()
