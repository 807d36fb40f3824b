"""From a run's journal to its record."""

import platform
from collections.abc import Container
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version

import torch

from fclbench.engine.job import Job
from fclbench.engine.journal import Journal
from fclbench.federation.state import Field
from fclbench.measure import energy
from fclbench.measure.meter import Hardware
from fclbench.results.metrics import accuracy_metrics, balanced_accuracy
from fclbench.results.record import Environment, Metrics, Record, Status, Tuning
from fclbench.spec.hyper import declared


def make_record(
    job: Job, journal: Journal, hardware: Hardware, status: Status, error: str | None = None
) -> Record:
    record = bare_record(job, status, error)
    kwh, record.energy = energy.total(hardware, journal.charge, journal.learning_cpu_seconds)
    record.rounds, record.accuracy_matrix = journal.rounds, journal.accuracy_matrix
    record.keeps_images = bool(record.keeps_images or journal.traffic.stored_images)
    record.absences = sum(len(entry.absent) for entry in journal.rounds)
    record.carried = journal.carried if any(journal.carried) else None
    metrics = {
        "kwh": kwh,
        "co2_kg": kwh * hardware.co2_kg_per_kwh,
        **journal.model_dump(include={"seconds", "cpu_seconds", "train_images"}),
        **journal.traffic.model_dump(exclude={"held"}),
    }
    if status == "complete":
        fields = declared(job.strategy, Field)
        record.test_sizes[: len(journal.test_sizes)] = journal.test_sizes
        record.client_accuracy = journal.client_accuracy
        record.class_accuracy = journal.class_accuracy
        record.personal = any(fields[name].home == "local" for name in journal.predictor)
        record.model_sha256 = _digest(journal, journal.predictor)
        record.state_sha256 = _digest(journal, fields)
        metrics |= accuracy_metrics(
            record.accuracy_matrix, record.test_sizes, record.client_accuracy
        )
        metrics["balanced_accuracy"] = balanced_accuracy(record.class_accuracy)
    record.metrics = Metrics(**metrics)
    return record


def bare_record(job: Job, status: Status, error: str | None) -> Record:
    """All that is known of a run before it starts, which is all that a failed one leaves."""
    spec, census = job.spec, job.census()
    return Record(
        status=status,
        error=error,
        finished=datetime.now(UTC),
        scenario=spec.scenario,
        scenario_version=spec.scenario_version,
        profile=spec.profile,
        strategy=spec.strategy,
        is_reference=job.strategy.is_reference,
        keeps_images=spec.keeps_images,
        seed=spec.seed,
        settings=spec.all_settings,
        overrides=list(spec.overrides),
        tuning=Tuning(trials=spec.tuning_trials, keys=list(spec.tuned)) if spec.tuned else None,
        data=census.data,
        test_sizes=census.test_sizes.sum(1).tolist(),
        partition=census.partition,
        environment=Environment(
            fclbench=version("fclbench"),
            strategy=spec.strategy_digest,
            engine=spec.engine_digest,
            torch=str(torch.__version__),
            python=platform.python_version(),
            device=job.device,
            backend=job.backend,
        ),
    )


def _digest(journal: Journal, fields: Container[str]) -> str:
    central = [("server", name, digest) for name, digest in journal.server.items()]
    local = [(str(k), n, v.digest) for k, own in journal.clients.items() for n, v in own.items()]
    chosen = sorted(piece for piece in central + local if piece[1] in fields)
    return sha256(repr(chosen).encode()).hexdigest()
