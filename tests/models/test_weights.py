"""Fetching pretrained weights, from a hub on loopback."""

import socket
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants

from fclbench.errors import InputError
from fclbench.models import weights

CONTENT = b"some weights"
WEIGHTS = weights.Weights("owner/net", "a" * 40, sha256(CONTENT).hexdigest(), megabytes=12)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", WEIGHTS.revision)
        self.send_header("ETag", WEIGHTS.sha256)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *args):
        """Keep standard error for the messages under test."""


@pytest.fixture
def use_hub_at(tmp_path, monkeypatch):
    def use(port: int) -> None:
        endpoint = f"http://127.0.0.1:{port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)

    return use


@pytest.fixture
def hub(use_hub_at):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.status, server.content = [], 200, CONTENT
        use_hub_at(server.server_port)
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.shutdown()


def test_a_download_is_announced_and_takes_the_pinned_revision(hub, capsys):
    assert weights.fetch(WEIGHTS).read_bytes() == CONTENT
    assert "owner/net (12 MB)" in capsys.readouterr().err
    assert set(hub.requests) == {f"/owner/net/resolve/{WEIGHTS.revision}/model.safetensors"}


def test_cached_weights_open_no_connection(hub):
    path = weights.fetch(WEIGHTS)
    hub.requests.clear()
    assert weights.fetch(WEIGHTS) == path
    assert not hub.requests


def test_a_damaged_copy_is_replaced(hub):
    weights.fetch(WEIGHTS).write_bytes(CONTENT[:4])
    assert weights.fetch(WEIGHTS).read_bytes() == CONTENT


def test_a_wrong_download_is_refused(hub):
    hub.content = b"other weights"
    with pytest.raises(InputError, match="wrong checksum"):
        weights.fetch(WEIGHTS)


@pytest.mark.parametrize("status", [404, 503])
def test_a_refusal_is_not_retried_and_says_how_to_get_the_weights(hub, status):
    hub.status = status
    with pytest.raises(InputError, match=r"hf download owner/net .* pretrained=false"):
        weights.fetch(WEIGHTS)
    assert len(hub.requests) == 1


def test_a_silent_hub_is_given_up(use_hub_at, monkeypatch):
    monkeypatch.setattr(weights, "PATIENCE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_hub_at(silent.getsockname()[1])
        with pytest.raises(InputError, match="Timeout"):
            weights.fetch(WEIGHTS)
