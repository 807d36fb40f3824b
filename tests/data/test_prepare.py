import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from fclbench.data import decoding, pieces
from fclbench.data.collection import Collection, is_intact
from fclbench.data.prepare import prepare
from fclbench.errors import InputError
from fclbench.spec.source import Source
from support.hub import make_rows, write_split

SOURCE = Source(hub="museum/art")
PREPARE = """
import sys
from pathlib import Path
from fclbench.data.prepare import prepare
from fclbench.spec.source import Source
print(prepare(Source(hub="museum/art"), 8, Path(sys.argv[1])))
"""
IN_PROCESSES = "from fclbench.data import decoding; decoding.WORTH_PROCESSES_BYTES = 0"
DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "truncated": lambda path: os.truncate(path, path.stat().st_size - 1),
    "flipped": lambda path: np.bitwise_xor.at(np.memmap(path), -3, 1),
}


@pytest.fixture(autouse=True)
def shards(folder):
    return write_split(folder, "train", make_rows(), shards=4)


def python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "lock"}


def test_a_warm_start_is_silent_and_imports_no_reader(data_dir):
    prepare(SOURCE, 8, data_dir)
    output, messages = python(PREPARE + "print(*sys.modules)", data_dir).communicate()
    assert not messages
    assert not {"PIL", "datasets", "huggingface_hub", "pyarrow", "torch"} & set(output.split())


def test_pixels_are_writable_but_the_file_stays_as_it_is(data_dir):
    folder = prepare(SOURCE, 8, data_dir)
    Collection.open(folder).pixels[:] = 0
    assert is_intact(folder)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["pixels.npy", "rows.npy", "about.json", "checksum"])
def test_a_damaged_cache_is_rebuilt(data_dir, name, damage):
    folder = prepare(SOURCE, 8, data_dir)
    original = contents(folder)
    DAMAGE[damage](folder / name)
    assert contents(prepare(SOURCE, 8, data_dir)) == original


def test_a_changed_file_is_noticed_even_with_its_old_time(data_dir, shards):
    before = Collection.open(prepare(SOURCE, 8, data_dir))
    stat, content = shards[0].stat(), shards[0].read_bytes()
    shards[0].write_bytes(shards[1].read_bytes())
    os.utime(shards[0], ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert Collection.open(prepare(SOURCE, 8, data_dir)).fingerprint != before.fingerprint
    shards[0].write_bytes(content)
    assert Collection.open(prepare(SOURCE, 8, data_dir)).fingerprint == before.fingerprint


def test_two_commands_at_once_decode_once(data_dir):
    commands = [python(PREPARE, data_dir) for _ in range(2)]
    folders, messages = zip(*(command.communicate() for command in commands), strict=True)
    assert "".join(messages).count("Decoding") == 1
    assert set(folders) == {f"{prepare(SOURCE, 8, data_dir)}\n"}


def test_processes_give_the_same_files_and_leave_no_thread(data_dir, cache, monkeypatch):
    inline = contents(prepare(SOURCE, 8, data_dir))
    shutil.rmtree(cache)
    monkeypatch.setattr(decoding, "WORTH_PROCESSES_BYTES", 0)
    threads = set(threading.enumerate())
    assert contents(prepare(SOURCE, 8, data_dir)) == inline
    assert set(threading.enumerate()) <= threads


def test_a_worker_reports_an_unreadable_image(data_dir, folder, monkeypatch):
    write_split(folder, "train", [*make_rows(), {"image": b"?", "label": 0}], shards=4)
    monkeypatch.setattr(decoding, "WORTH_PROCESSES_BYTES", 0)
    with pytest.raises(InputError, match=r"row 10 of .*train-00003"):
        prepare(SOURCE, 8, data_dir)


def test_a_killed_command_leaves_no_process_and_is_resumed(data_dir, cache):
    stall = "; import time; decoding.SECONDS_BETWEEN_LINES = 0"
    stall += "; decoding.say = lambda _: (print(flush=True), time.sleep(60))"
    with python(IN_PROCESSES + stall + PREPARE, data_dir) as command:
        command.stdout.readline()
        children = psutil.Process(command.pid).children()
        command.send_signal(signal.SIGKILL)
    assert children
    deadline = time.monotonic() + 10
    for child in children:
        with suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.02)
    assert any(cache.rglob("*.sum"))
    assert len(Collection.open(prepare(SOURCE, 8, data_dir))) == 40


def test_a_cache_that_cannot_be_written_is_refused(data_dir, cache):
    cache.write_text("a file, which stops root too")
    with pytest.raises(InputError, match=r"Cannot write .* FCLBENCH_CACHE"):
        prepare(SOURCE, 8, data_dir)


def test_too_little_room_is_refused_before_decoding(data_dir, cache, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000))
    with pytest.raises(InputError, match=r"needs 15\.4 kB .* 10\.0 kB free"):
        prepare(SOURCE, 8, data_dir)
    assert not any(cache.rglob("*.sum"))


def test_a_disk_that_fills_up_is_named_and_spoils_nothing(data_dir, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(pieces.Piece, "pixels", full)
        with pytest.raises(InputError, match=r"No space left.*FCLBENCH_CACHE"):
            prepare(SOURCE, 8, data_dir)
    assert len(Collection.open(prepare(SOURCE, 8, data_dir))) == 40
