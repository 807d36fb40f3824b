"""Flower's own programs, on machines that share neither disk nor network, and have no route out."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import fclbench
from fclbench.results.store import find_records
from fclbench.spec.catalogue import CORE
from support.commands import eventually
from support.repeats import outcome
from support.sites import GENRES, SCENARIO, SITES, write_sites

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
POSTING = f"""
import ssl, sys, httpx
trust = ssl.create_default_context(cafile="server.pem")
for path in sys.argv[1:]:
    print(httpx.post("https://{HEAD}:8443" + path, verify=trust).status_code)
"""


@pytest.fixture
def cluster():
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


def test_three_sites_finish_though_one_is_killed_and_a_stranger_is_turned_away(cluster, tmp_path):
    museums, server = write_sites(tmp_path), Party(cluster, cluster.head)
    scenario, app = museums / "paintings.toml", server.disk / "app"
    scenario.write_text(SCENARIO.replace('"Baroque", ', ""))
    fclbench.deploy(app, scenario, "scaffold", sites=SITES, classes=GENRES)
    (server.disk / "gate.conf").write_text(GATE)
    link = server.start(SERVER, "link.log")
    sites, stranger = {name: Party(cluster) for name in SITES}, Party(cluster)
    for name, site in sites.items():
        shutil.copytree(museums / name, site.disk, dirs_exist_ok=True)
        site.do(KEY)
        shutil.copy(site.disk / "site.pub", server.disk / f"{name}.pub")
    server.await_line("running on", "link.log", link)
    for party in (*sites.values(), stranger):
        shutil.copy(server.disk / "server.pem", party.disk)
    nodes = {}
    for name, site in sites.items():
        server.do(REGISTER.replace("north", name))
        nodes[name] = site.start(NODE, "node.log")
    run, harbour = server.start(RUN, "run.log"), sites["harbour"]

    server.await_line("Round 1 of 2", "run.log", run)
    eventually(lambda: harbour.log("node.log").count("Sent successfully") == 2)  # It has trained.
    for process in psutil.Process(nodes["harbour"].pid).children(recursive=True):
        process.kill()

    once = re.fullmatch(r"until (.*); do .*", NODE, re.DOTALL)[1]
    keyless = once.replace("--auth-supernode-private-key site", "")
    for commands in (keyless, KEY + once):
        assert stranger.start(commands, "node.log").wait() != 0
        assert "Failed to initialize the connection" in stranger.log("node.log")
        assert "SuperNode ID" not in stranger.log("node.log")
    (stranger.disk / "posting.py").write_text(POSTING)
    paths = "/v1/control/register-node /v1/fleet/%2e%2e/control/start-run /v1/runtime/acquire-task"
    assert stranger.do(f"python posting.py {paths}").split() == ["403"] * 3

    server.await_line("Going on without harbour (gone)", "run.log", run)
    harbour.start(NODE, "node.log")
    assert run.wait(timeout=240) == 0, server.log("run.log")

    (record,) = find_records([server.disk / "results"])
    assert record.status == "complete", server.log("run.log")
    assert [entry.absent for entry in record.rounds] == [{}, {0: "gone"}]
    assert [set(entry.losses) for entry in record.rounds] == [{0, 1, 2}, {1, 2}]
    assert record.client_accuracy[0] is not None
    assert not list(server.disk.rglob("pixels.npy"))
    models = [party.disk.rglob("weights.safetensors") for party in (server, harbour)]
    assert len({next(found).read_bytes() for found in models}) == 1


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
