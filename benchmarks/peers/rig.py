"""Take measurements: of fclbench through its command line, and of a peer through its driver."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from loky import cpu_count

from benchmarks.peers.arrays import decode_cifar100
from benchmarks.peers.drivers.jobs import FedAvgJob, FisherJob, StepsJob
from benchmarks.peers.drivers.protocol import Outcome, read_outcomes
from benchmarks.peers.environment import Environment, confined, variables
from benchmarks.peers.processes import CannotMeasureError, Command, Usage, run_together
from fclbench import Record

UNSCORED = str(Path(__file__).parent / "drivers" / "unscored.py")
EQUAL_CLIENTS = {"alpha": 1e9}
WARM_UP = {"rounds": 1, "max_train": 10}


@dataclass(frozen=True)
class Measurement:
    usage: Usage
    outcomes: list[Outcome]
    """One for each run."""
    records: dict[Path, Record] = field(default_factory=dict)


class Rig:
    """Rows that ask for the same measurement share it, until `forget`."""

    def __init__(
        self, data_dir: Path, peers: Environment, scratch: Path, max_train: int | None
    ) -> None:
        self._data_dir, self._peers, self._scratch = data_dir, peers, scratch
        self._taken: dict[str, Measurement] = {}
        self._warm_scenarios: set[str] = set()
        self.max_train = max_train
        self.cores: int = cpu_count()

    @cached_property
    def arrays(self) -> str:
        decode_cifar100(self._data_dir, self._scratch)
        return str(self._scratch)

    def capped(self, images: int) -> int:
        return min(images, self.max_train or images)

    def forget(self) -> None:
        self._taken.clear()

    def fclbench(
        self, scenario: str, strategy: str, settings: Mapping[str, object], runs: int = 1
    ) -> Measurement:
        """One `fclbench run` with its default workers, once the images are in its cache."""
        if scenario not in self._warm_scenarios:
            self._run_fclbench(scenario, UNSCORED, WARM_UP, runs=1)
            self._warm_scenarios.add(scenario)
        key = repr((scenario, strategy, settings, runs))
        if key not in self._taken:
            self._taken[key] = self._run_fclbench(scenario, strategy, settings, runs)
        return self._taken[key]

    def drive(
        self,
        driver: str,
        jobs: Sequence[FedAvgJob | FisherJob | StepsJob],
        *,
        starts_ray: bool = False,
    ) -> Measurement:
        """A process for each job, all at once, with the cores divided among them."""
        key = repr((driver, jobs))
        if key not in self._taken:
            with TemporaryDirectory() as home:  # Short, as the paths of Ray's sockets must be.
                files = [Path(home, f"{number}.json") for number in range(len(jobs))]
                module = [str(self._peers.python), "-m", f"{__package__}.drivers.{driver}"]
                commands: list[Command] = [
                    [*module, json.dumps(asdict(job)), file]
                    for job, file in zip(jobs, files, strict=True)
                ]
                if starts_ray:
                    commands = [confined(command, Path(home)) for command in commands]
                usage = run_together(commands, variables(max(1, self.cores // len(jobs))))
                outcomes = [outcome for file in files for outcome in read_outcomes(file)]
            self._taken[key] = Measurement(usage, outcomes)
        return self._taken[key]

    def _run_fclbench(
        self, scenario: str, strategy: str, settings: Mapping[str, object], runs: int
    ) -> Measurement:
        out = Path(mkdtemp(dir=self._scratch))
        command = [sys.executable, "-m", "fclbench", "run", "--device=cpu", f"--out={out}"]
        command += [f"--scenario={scenario}", f"--strategy={strategy}"]
        command += [f"--data-dir={self._data_dir}", f"--seeds={','.join(map(str, range(runs)))}"]
        command += [f"--set={key}={value}" for key, value in {**EQUAL_CLIENTS, **settings}.items()]
        usage = run_together([command], os.environ)
        files = sorted(out.rglob("record.json"))
        records = {file: Record.model_validate_json(file.read_text()) for file in files}
        return Measurement(usage, [_outcome(record) for record in records.values()], records)


def _outcome(record: Record) -> Outcome:
    if record.status != "complete":
        raise CannotMeasureError(f"{record.strategy} {record.status}: {record.error}")
    return Outcome(record.metrics.train_images or 0, record.metrics.accuracy)
