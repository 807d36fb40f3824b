"""The parts of the Ray backend, each by itself."""

import sys
import threading

import pytest

from fclbench import InputError, Strategy
from fclbench.backends.ray import devices, snapshots, transfer
from fclbench.backends.ray.failures import NodeUnfitError
from fclbench.backends.ray.kit import Kit
from fclbench.backends.ray.lease import Demand, Lease, Resources, choose_device
from fclbench.backends.ray.parcels import DataParcel, WeightsParcel
from fclbench.measure.energy import EnergySplit
from fclbench.models import weights
from support.repeats import forks, job_of
from support.simulation import METERED, WATTS, Machine, Working, joules


@pytest.mark.parametrize(
    ("demand", "free", "runs", "lease"),
    [
        (Demand("cpu", 1), (8, 2), 99, Lease(Resources(8, 0), 8)),
        (Demand("cpu", 3), (8, 0), 99, Lease(Resources(6, 0), 2)),
        (Demand("cpu", 2, workers=3), (8, 0), 99, Lease(Resources(6, 0), 3)),
        (Demand("cpu", 4), (3, 0), 99, None),
        (Demand("cuda", 1), (64, 2), 99, Lease(Resources(8, 2), 4)),
        (Demand("cuda", 2, workers=5), (64, 2), 99, Lease(Resources(20, 2), 5)),
        (Demand("cuda", 1), (2, 8), 99, Lease(Resources(2, 2), 1)),
        (Demand("cuda", 1), (64, 8), 1, Lease(Resources(4, 1), 4)),
        (Demand("cuda", 1), (64, 0), 99, None),
    ],
)
def test_what_is_taken_of_a_node(demand, free, runs, lease):
    assert demand.lease(Resources(*free), runs) == lease


def test_what_no_node_has_is_refused():
    nodes = [Resources(0), Resources(16), Resources(4, gpus=1)]
    Demand("cpu", 4, workers=4).require_a_node(nodes)
    with pytest.raises(InputError, match=r"5 workers at threads = 1 .* with a GPU .* is 4"):
        Demand("cuda", 1, workers=5).require_a_node(nodes)
    assert (choose_device("auto", nodes), choose_device("auto", nodes[:2])) == ("cuda", "cpu")
    for name, among in ("cuda", nodes[:2]), ("cuda:0", nodes), ("mps", nodes):
        with pytest.raises(InputError, match="offers no device"):
            choose_device(name, among)


def copy(source, files, target):
    sizes = []

    def write(pieces, contents):
        sizes.append(sum(map(len, contents)))
        transfer.write(target, pieces, contents)

    transfer.copy(files, lambda pieces: transfer.read(source, pieces), write)
    return sizes


def fill(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def contents_of(folder):
    return {name: (folder / name).read_bytes() for name in transfer.manifest(folder)}


def test_files_travel_in_bounded_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "_BYTES_PER_BATCH", 100)
    files = {"empty": b"", "large": bytes(range(250)), **{f"in/{n}": b"ab" for n in range(20)}}
    source = fill(tmp_path / "a", files | {".lock": b""})
    sizes = copy(source, transfer.manifest(source), tmp_path / "b")
    assert contents_of(tmp_path / "b") == files
    assert max(sizes) == 100
    assert len(sizes) <= 4


def test_a_snapshot_outlasts_the_next_save_and_only_news_travels(tmp_path):
    new = {"journal": b"2", "state/kept": b"k", "state/new": b"n"}
    ours = fill(tmp_path / "driver", {"journal": b"1", "state/kept": b"k", "state/old": b"o"})
    theirs, snapshot = fill(tmp_path / "node", new), tmp_path / "snapshot"
    snapshots.take(theirs, snapshot)
    (theirs / "state/new").unlink()
    lacking = snapshots.lacking(ours, files := transfer.manifest(snapshot))
    assert lacking.keys() == {"journal", "state/new"}
    copy(snapshot, lacking, tmp_path / "arrived")
    snapshots.adopt(ours, files, tmp_path / "arrived")
    assert contents_of(ours) == new


def test_a_node_uses_only_data_that_is_intact(tmp_path, monkeypatch):
    data = job_of("fedavg", tmp_path).data
    copy(data, transfer.manifest(data, "*"), source := tmp_path / "driver")
    parcel = DataParcel.of(source)
    assert parcel.find() == source
    source.rename(arrived := tmp_path / "arrived")
    monkeypatch.setenv("FCLBENCH_CACHE", str(tmp_path / "node"))
    assert parcel.find() is None
    home = parcel.keep(arrived)
    assert parcel.find() == home
    with (home / "pixels.npy").open("r+b") as file:
        file.seek(1_000)
        file.write(b"rot")
    assert parcel.find() is None
    with pytest.raises(NodeUnfitError, match="arrived damaged"):
        parcel.keep(home)


def test_weights_that_were_sent_need_no_hub(tmp_path, monkeypatch):
    monkeypatch.setenv("FCLBENCH_CACHE", str(tmp_path / "node"))
    monkeypatch.setattr(weights, "hub", None)
    parcel = WeightsParcel.of(fill(tmp_path / "driver", {weights.FILE: b"tensors"}) / weights.FILE)
    assert parcel.find() is None
    copy(parcel.source, parcel.files, tmp_path / "arrived")
    parcel.keep(tmp_path / "arrived")
    wanted = weights.Weights("owner/name", "revision", parcel.digest, 1)
    assert weights.fetch(wanted).read_bytes() == b"tensors"


def test_an_authors_modules_travel_and_installed_ones_must_match(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    own = {"kitbag/__init__.py": b"", "kitbag/tools.py": b"RATE = 1\n"}
    text = b"from kitbag.tools import RATE\nfrom fclbench.strategies import er_fl\n"
    text += b"class Mine(er_fl.ExperienceReplay): pass\n"
    project = fill(tmp_path / "project", own | {"mine.py": text})
    kit = Kit.of([job_of(str(project / "mine.py"), tmp_path)])
    (strategy,) = kit.unpack(tmp_path / "node").values()
    assert (strategy.__name__, contents_of(tmp_path / "node")) == ("Mine", own)

    (installed,) = [each for each in kit.modules if each.name == "fclbench.strategies.er_fl"]
    for other, said in (
        ({"text": installed.text + "\n"}, "fclbench.strategies.er_fl differs"),
        ({"name": "absent.plugin"}, "absent.plugin is missing"),
    ):
        with pytest.raises(NodeUnfitError, match=said):
            Kit(kit.pickled, [installed._replace(**other)], []).unpack(tmp_path / "node")


def test_a_strategy_that_cannot_be_pickled_is_refused(tmp_path):
    lock = threading.Lock()

    class Locking(Strategy):
        def begin_task(self, server):
            lock.locked()

    with pytest.raises(InputError, match="Locking cannot be sent"):
        Kit.of([job_of(Locking, tmp_path)])


@forks
def test_runs_on_two_devices_count_the_processors_joules_once(tmp_path, monkeypatch):
    machine = Machine(monkeypatch)
    monkeypatch.setattr(devices, "detect", lambda device: (METERED, None))
    processor, together, records = EnergySplit(machine), threading.Barrier(2), []

    def serve(executor):
        for _, record in executor.serve():
            records.append(record)
            executor.close()

    threads = []
    for seed in range(2):
        executor = devices.DeviceExecutor("cpu", 1, processor, lambda *_: together.wait(60))
        executor.submit(job_of(Working, tmp_path, seed=seed))
        threads.append(threading.Thread(target=serve, args=(executor,)))
    for act in threading.Thread.start, threading.Thread.join:
        list(map(act, threads))
    assert [record.energy.source for record in records] == ["shared", "shared"]
    learning = WATTS * sum(record.metrics.train_images for record in records)
    assert learning / 2 <= sum(map(joules, records)) <= machine.joules
