"""Keeps the stored baseline small, and free of anything that identifies a machine or a user."""

import platform

import pytest
import torch

from fclbench.engine.runtime import training_runtime


def pytest_benchmark_update_machine_info(config, machine_info):
    processor = machine_info["cpu"].get("brand_raw", platform.machine())
    machine_info.clear()
    machine_info.update(cpu=processor, python=platform.python_version(), torch=torch.__version__)


def pytest_benchmark_update_json(config, benchmarks, output_json):
    output_json["commit_info"] = {}
    for benchmark in output_json["benchmarks"]:
        benchmark["stats"].pop("data", None)


@pytest.fixture(autouse=True)
def _as_in_a_run():
    with training_runtime(threads=1, device="cpu"):
        yield
