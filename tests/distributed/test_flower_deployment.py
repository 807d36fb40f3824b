"""The manual's deployment, on machines that share no disk and have no route out."""

import re
import shutil

import psutil
import pytest

import fclbench
from fclbench.results.store import find_records
from support.commands import eventually
from support.parties import GATE, HEAD, KEY, NODE, REGISTER, RUN, SERVER, Party, machines
from support.sites import GENRES, SCENARIO, SITES, write_sites

POSTING = f"""
import ssl, sys, httpx
trust = ssl.create_default_context(cafile="server.pem")
for path in sys.argv[1:]:
    print(httpx.post("https://{HEAD}:8443" + path, verify=trust).status_code)
"""


@pytest.fixture
def cluster():
    with machines() as made:
        yield made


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
