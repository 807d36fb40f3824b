"""Machines on which the commands of the Flower manual are typed."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.commands import eventually

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "flower.md").read_text(encoding="utf-8")
namespaces = runpy.run_path(str(ROOT / "benchmarks" / "namespaces.py"))
HEAD = namespaces["HEAD"]

SWITCHES, SERVER, KEY, REGISTER, NODE, RUN = (
    block.replace("DNS:federation.example.org", f"IP:{HEAD}").replace(
        "federation.example.org", HEAD
    )
    for block in re.findall(r"^```bash\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
)
GATE = re.search(r'title="gate.conf"\n(.*?)^```', MANUAL, re.MULTILINE | re.DOTALL)[1]

# Both are the real programs. A namespace has no second user for nginx's workers, and with Flower's
# shortest heartbeat a killed node is refused for 20 s and not 60.
SHIMS = {
    "nginx": '#!/bin/sh\nexec {nginx} -g "master_process off; user root;" "$@"',
    "flower-supernode": f"""#!{sys.executable}
from flwr.common import constant
constant.HEARTBEAT_DEFAULT_INTERVAL = 10
from flwr.supernode.cli import flower_supernode
flower_supernode()""",
}


@contextmanager
def machines():
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (namespaces["can_be_made"]() and nginx):
        end = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        end("this takes nginx, and network namespaces by unshare, nsenter and ip")
    with namespaces["Cluster"]({"FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.2"}) as made:
        made.shims = {name: text.replace("{nginx}", nginx) for name, text in SHIMS.items()}
        yield made


class Party:
    """Types the manual's commands on a machine."""

    def __init__(self, cluster, machine=None):
        self.machine = machine or cluster.add_machine()
        self.disk = self.machine.disk
        (self.disk / "bin").mkdir()
        for name, text in cluster.shims.items():
            (self.disk / "bin" / name).write_text(text)
            (self.disk / "bin" / name).chmod(0o755)

    def start(self, commands, log):
        path = f'PATH="$PWD/bin:{Path(sys.executable).parent}:$PATH"'
        script = f"set -e\nexport {path} PYTHONUNBUFFERED=1\n{SWITCHES}{commands}"
        line = "-c", "import os, sys; os.execvp('bash', ['bash', '-c', sys.argv[1]])", script
        with (self.disk / log).open("w") as file:
            return self.machine.start(*line, stdin=subprocess.DEVNULL, stdout=file, stderr=file)

    def do(self, commands):
        assert self.start(commands, "done.log").wait() == 0, self.log("done.log")
        return self.log("done.log")

    def await_line(self, text, log, process):
        eventually(lambda: text in self.log(log) or process.poll() is not None)
        assert text in self.log(log), self.log(log)

    def log(self, name):
        return (self.disk / name).read_text()
