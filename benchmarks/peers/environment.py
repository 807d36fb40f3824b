"""The peers' virtual environment, and the switches that keep them off the network."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from benchmarks.peers.processes import ROOT, CannotMeasureError, Command

REQUIREMENTS = ("avalanche-lib==0.6.0", "flwr[simulation]==1.47.0", "pfl==0.6.0")
REPORTED = ("fclbench", "torch", "torchvision", "avalanche-lib", "flwr", "ray", "pfl")
SWITCHES = {
    "CUDA_VISIBLE_DEVICES": "",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "WANDB_MODE": "disabled",
}


class Environment:
    """It sees the project's packages behind its own, so both sides run on the same torch."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        self.python = folder / "bin" / "python"

    def install(self) -> None:
        stamp, wanted = self._folder / "requirements.txt", "\n".join(REQUIREMENTS)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        venv.create(self._folder, symlinks=True, with_pip=True)
        link = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
        (self._packages / "project.pth").write_text(link)
        # pfl names Python 3.12 as its last, but is pure Python, and runs on ours.
        options = ["--quiet", "--ignore-requires-python"]
        pip: Command = [self.python, "-m", "pip", "install", *options, *REQUIREMENTS]
        if subprocess.run(pip, stdout=sys.stderr).returncode:
            raise CannotMeasureError(f"pip could not install the peers into {self._folder}.")
        stamp.write_text(wanted)

    def versions(self) -> dict[str, str]:
        path = [str(self._packages), *sys.path]
        found = (next(iter(metadata.distributions(name=name, path=path))) for name in REPORTED)
        return {package.name: package.version for package in found}


def variables(threads: int) -> dict[str, str]:
    """Ray's workers find the drivers through PYTHONPATH."""
    return {**os.environ, **SWITCHES, "OMP_NUM_THREADS": str(threads), "PYTHONPATH": str(ROOT)}


def confined(command: Command, home: Path) -> Command:
    """A command that starts Ray, with no network but loopback and a home of its own."""
    if not (shutil.which("unshare") and shutil.which("ip")):
        raise CannotMeasureError(
            "Flower needs `unshare` and `ip`: install util-linux and iproute2."
        )
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # Without it Ray looks for a cloud.
    namespace = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
    ]
    # Ray gives each client one thread only if OMP_NUM_THREADS is not set.
    private = ["env", "-u", "OMP_NUM_THREADS", f"HOME={home}", f"RAY_TMPDIR={home}"]
    return [*namespace, "sh", *private, *command]
