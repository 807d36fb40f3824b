"""Small synthetic data sets in the hub's layout, and a server on loopback that acts as the hub."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

Row = dict[str, Any]
IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def encode(image: Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    file = BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def picture(label: int, seed: int, side: int = 24, kind: str = "PNG") -> bytes:
    """Noise around a colour that stands for the label, so that a model can learn it."""
    colour = np.random.default_rng(label).integers(40, 216, 3)
    noise = np.random.default_rng([label, seed]).integers(-40, 40, (side, side, 3))
    return encode(Image.fromarray((colour + noise).astype(np.uint8)), kind)


def make_rows(
    classes: int = 4, each: int = 10, seed: int = 0, side: int = 24, **constants: Any
) -> list[Row]:
    """Rows with `image`, `label` and the constant columns. No two seeds share an image."""
    return [
        {"image": picture(label, (seed << 20) + copy, side), "label": label, **constants}
        for label in range(classes)
        for copy in range(each)
    ]


def write_split(
    folder: Path,
    split: str,
    rows: Sequence[Row],
    names: Mapping[str, Sequence[str]] | None = None,
    shards: int = 1,
    group_rows: int = 10,
) -> list[Path]:
    """Write rows as `datasets` does. Bytes make an image column, and `names` a ClassLabel one."""
    columns, features = {}, {}
    for title in rows[0]:
        values = [row[title] for row in rows]
        if isinstance(values[0], bytes):
            columns[title] = pa.array([{"bytes": value} for value in values], IMAGE_TYPE)
            features[title] = {"_type": "Image"}
        else:
            columns[title] = pa.array(values)
        if names and title in names:
            features[title] = {"names": list(names[title]), "_type": "ClassLabel"}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table(columns, metadata=metadata)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{split}-{shard:05}-of-{shards:05}.parquet" for shard in range(shards)]
    for shard, path in enumerate(paths):
        start, stop = shard * len(rows) // shards, (shard + 1) * len(rows) // shards
        pq.write_table(table[start:stop], path, row_group_size=group_rows)
    return paths


class Hub(ThreadingHTTPServer):
    """Serves `root/owner/name/…`. Point HF_ENDPOINT at `url`."""

    request_queue_size = 128

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commit = "a" * 40
        self.requests: list[str] = []
        self.served: list[tuple[Path, range]] = []
        self.budget: float = float("inf")
        """Once it has served this many bytes, it hangs up in the middle of every answer."""
        self.serves_ranges = True

    @property
    def bytes_served(self) -> int:
        return sum(len(span) for _, span in self.served)


@contextmanager
def serve(root: Path) -> Iterator[Hub]:
    with Hub(root) as hub:
        thread = Thread(target=hub.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield hub
        finally:
            hub.shutdown()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_GET(self) -> None:
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(path)
        if found := re.fullmatch(r"/api/datasets/([^/]+/[^/]+)(?:/revision/(.+))?", path):
            self._list(*found.groups())
        elif found := re.fullmatch(rf"/datasets/(.+)/resolve/{self.server.commit}/(.+)", path):
            # Like the hub, it leaves large files to a store.
            self._answer(HTTPStatus.FOUND, location=f"/store/{found[1]}/{found[2]}")
        elif path.startswith("/store/"):
            self._send(self.server.root / path.removeprefix("/store/"))
        else:
            self._answer(HTTPStatus.NOT_FOUND)

    def log_message(self, *_: object) -> None:
        """Keep standard error to the program under test."""

    def _list(self, name: str, revision: str | None) -> None:
        folder = self.server.root / name
        if not folder.is_dir():
            self._answer(HTTPStatus.NOT_FOUND, x_error_code="RepoNotFound")
        elif revision not in (None, "main", self.server.commit):
            self._answer(HTTPStatus.NOT_FOUND, x_error_code="RevisionNotFound")
        else:
            siblings = [
                {"rfilename": path.relative_to(folder).as_posix(), "size": path.stat().st_size}
                for path in folder.rglob("*")
                if path.is_file()
            ]
            info = {"id": name, "sha": self.server.commit, "siblings": siblings}
            self._answer(HTTPStatus.OK, json.dumps(info).encode())

    def _send(self, path: Path) -> None:
        status, span = HTTPStatus.OK, range(path.stat().st_size)
        if self.server.serves_ranges and "range" in self.headers:
            first, last = map(int, self.headers["range"].removeprefix("bytes=").split("-"))
            status, span = HTTPStatus.PARTIAL_CONTENT, span[first : last + 1]
        if self.server.bytes_served + len(span) > self.server.budget:
            self._answer(status, content_length=str(len(span)))
            return
        self.server.served.append((path, span))
        with path.open("rb") as file:
            file.seek(span.start)
            self._answer(status, file.read(len(span)))

    def _answer(self, status: HTTPStatus, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        for name, value in ({"content_length": str(len(body))} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
