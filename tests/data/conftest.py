import socket
from collections.abc import Iterator
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("FCLBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def dead_hub(monkeypatch: pytest.MonkeyPatch) -> Iterator[socket.socket]:
    """Unless a test serves one, the hub is a port of our own that refuses connections."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{port.getsockname()[1]}")
        monkeypatch.setenv("HF_TOKEN", "test")
        yield port


@pytest.fixture
def data_dir(tmp_path: Path) -> Path:
    return tmp_path / "data"


@pytest.fixture
def folder(data_dir: Path) -> Path:
    """Where the files of the data set `museum/art` go."""
    return data_dir / "museum/art/data"
