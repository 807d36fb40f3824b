"""A benchmark suite for federated continual learning. What is exported here is the public API."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# The hub's libraries read these when they are imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"

if TYPE_CHECKING:
    from fclbench.errors import InputError as InputError
    from fclbench.federation.client import Client as Client
    from fclbench.federation.images import Batch as Batch
    from fclbench.federation.images import Images as Images
    from fclbench.federation.optimizers import Optimizer as Optimizer
    from fclbench.federation.packing import Struct as Struct
    from fclbench.federation.server import Server as Server
    from fclbench.federation.state import central as central
    from fclbench.federation.state import local as local
    from fclbench.federation.state import shared as shared
    from fclbench.federation.strategy import Strategy as Strategy
    from fclbench.federation.strategy import Update as Update
    from fclbench.federation.weights import Weights as Weights
    from fclbench.models.network import Network as Network
    from fclbench.results.board import leaderboard as leaderboard
    from fclbench.results.frames import clients as clients
    from fclbench.results.frames import rounds as rounds
    from fclbench.results.frames import runs as runs
    from fclbench.results.record import Record as Record
    from fclbench.results.report import report as report
    from fclbench.spec.hyper import hyper as hyper
    from fclbench.spec.scenario import scenario as scenario
    from fclbench.spec.settings import Settings as Settings
    from fclbench.studies.conformance.check import check as check
    from fclbench.studies.deployment.apps import flower_apps as flower_apps
    from fclbench.studies.deployment.write import deploy as deploy
    from fclbench.studies.export import export as export
    from fclbench.studies.predict import predict as predict
    from fclbench.studies.reproduction.reproduce import reproduce as reproduce
    from fclbench.studies.run import run as run
    from fclbench.studies.sweep import sweep as sweep
    from fclbench.studies.tuning.tune import tune as tune
else:
    # Imported on first use, so that commands which need no torch do not wait for it.
    _EXPORTS = {
        "errors": ["InputError"],
        "federation.client": ["Client"],
        "federation.images": ["Batch", "Images"],
        "federation.optimizers": ["Optimizer"],
        "federation.packing": ["Struct"],
        "federation.server": ["Server"],
        "federation.state": ["central", "local", "shared"],
        "federation.strategy": ["Strategy", "Update"],
        "federation.weights": ["Weights"],
        "models.network": ["Network"],
        "results.board": ["leaderboard"],
        "results.frames": ["clients", "rounds", "runs"],
        "results.record": ["Record"],
        "results.report": ["report"],
        "spec.hyper": ["hyper"],
        "spec.scenario": ["scenario"],
        "spec.settings": ["Settings"],
        "studies.conformance.check": ["check"],
        "studies.deployment.apps": ["flower_apps"],
        "studies.deployment.write": ["deploy"],
        "studies.export": ["export"],
        "studies.predict": ["predict"],
        "studies.reproduction.reproduce": ["reproduce"],
        "studies.run": ["run"],
        "studies.sweep": ["sweep"],
        "studies.tuning.tune": ["tune"],
    }
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'fclbench' has no attribute {name!r}")
        return getattr(import_module(f"fclbench.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
