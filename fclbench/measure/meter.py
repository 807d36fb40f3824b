"""The machine's energy meters, and CodeCarbon's model for a processor that has none."""

import logging
import time
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import torch

from fclbench.measure.intrusion import Intrusion

JOULES_PER_KWH = 3.6e6

# In its other modes CodeCarbon estimates a processor's power from the load.
_COUNTER_MODES = ("intel_rapl", "windows_emi")


class Meter(Protocol):
    def read(self) -> float:
        """The joules used since the last reading."""

    def was_disturbed(self) -> bool:
        """Whether another program has used the metered device since the last time of asking."""


@dataclass(frozen=True)
class Hardware:
    name: str
    joules_per_cpu_second: float | None
    """None where the processor has a meter."""
    co2_kg_per_kwh: float
    is_metered: bool


class CodeCarbonMeter:
    def __init__(self, devices: list[Any], intrusion: Intrusion) -> None:
        self._devices, self.was_disturbed = devices, intrusion.happened
        self._last = time.perf_counter()
        for device in devices:
            device.start()

    def read(self) -> float:
        now = time.perf_counter()
        elapsed, self._last = now - self._last, now
        readings = [device.measure_power_and_energy(elapsed) for device in self._devices]
        return JOULES_PER_KWH * sum(float(energy.kWh) for _, energy in readings)


def detect(device: str) -> tuple[Hardware, Meter | None]:
    """What a run on this device draws its energy from."""
    from codecarbon.core.units import Energy
    from codecarbon.external.hardware import CPU, GPU

    gpu = torch.cuda.get_device_properties(device) if device.startswith("cuda") else None
    gpu_id = f"GPU-{gpu.uuid}" if gpu else None
    tracker = _tracker(gpu_id)
    found = tracker.get_detected_hardware()
    cpus = [each for each in tracker._hardware if isinstance(each, CPU)]
    cpu_meters = [cpu for cpu in cpus if cpu._mode in _COUNTER_MODES]
    gpu_meters = [each for each in tracker._hardware if gpu and isinstance(each, GPU)]
    meters = [*cpu_meters, *gpu_meters]

    tracker._ensure_emissions_engine()
    place = tracker._get_geo_metadata()
    accelerator = f", {gpu.name}" if gpu else ", MPS" if device == "mps" else ""
    hardware = Hardware(
        name=f"{found['cpu_model']} ({found['cpu_count']} threads){accelerator}",
        joules_per_cpu_second=None if cpu_meters else _watts(cpus) / found["cpu_count"],
        co2_kg_per_kwh=round(tracker._emissions.get_private_infra_emissions(Energy(1), place), 6),
        is_metered=bool(meters),
    )
    if not meters:
        return hardware, None
    return hardware, CodeCarbonMeter(meters, Intrusion(cpu=bool(cpu_meters), gpu_id=gpu_id))


def _watts(cpus: list[Any]) -> float:
    from codecarbon.external.hardware import POWER_CONSTANT

    return float(cpus[0]._tdp if cpus else POWER_CONSTANT)


@cache
def _tracker(gpu_id: str | None) -> Any:
    """Never started: it finds the meters, which one process then reads for all its runs."""
    from codecarbon import OfflineEmissionsTracker

    logging.getLogger("codecarbon").disabled = True
    return OfflineEmissionsTracker(
        output_methods=[],
        emissions_endpoint=False,
        electricitymaps_api_token="",
        use_national_grid_eso_api=False,
        gpu_ids=[gpu_id] if gpu_id else None,
        log_level="critical",
    )
