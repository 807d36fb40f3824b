import time

import numpy as np
import pyarrow.parquet as pq
import pytest
from rich.filesize import decimal

from fclbench.data import decoding
from fclbench.data import hub as client
from fclbench.data.collection import Collection
from fclbench.data.prepare import prepare, survey
from fclbench.errors import InputError
from fclbench.spec.source import Source
from support.hub import make_rows, serve, write_split

SOURCE = Source(hub="museum/art", task="style", order=(3, 0))


@pytest.fixture
def hub(data_dir, folder, monkeypatch):
    """Two files of two styles each, four row groups to a style, and a second image column."""
    rows = [row for style in range(4) for row in make_rows(seed=style, style=style)]
    write_split(folder, "train", [row | {"back": row["image"]} for row in rows], shards=2)
    with serve(data_dir) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


def fetched(hub, column):
    """The style of a row group, for each time that its part of the column was served."""
    styles = []
    for path, span in hub.served:
        file = pq.ParquetFile(path)
        for group in range(file.num_row_groups):
            leaves = {
                leaf["path_in_schema"]: leaf
                for leaf in file.metadata.row_group(group).to_dict()["columns"]
            }
            if leaves[column]["dictionary_page_offset"] + 100 in span:
                styles.append(leaves["style"]["statistics"]["min"])
    return sorted(styles)


@pytest.mark.parametrize("threshold", [0, float("inf")], ids=["processes", "inline"])
def test_a_download_equals_the_data_folder(hub, data_dir, monkeypatch, threshold):
    local = Collection.open(prepare(SOURCE, 8, data_dir))
    assert not hub.requests
    monkeypatch.setattr(decoding, "WORTH_PROCESSES_BYTES", threshold)
    remote = Collection.open(prepare(SOURCE, 8, None))
    assert remote.fingerprint == local.fingerprint
    np.testing.assert_array_equal(remote.pixels, local.pixels)


def test_only_the_needed_row_groups_and_columns_are_fetched(hub):
    prepare(SOURCE, 8, None)
    assert fetched(hub, "image.bytes") == [0] * 4 + [3] * 4
    assert fetched(hub, "back.bytes") == []


def test_a_survey_fetches_no_image_and_foretells_the_download(hub):
    foretold = survey(SOURCE, 8, None).download_bytes
    assert fetched(hub, "image.bytes") == []
    labels = hub.bytes_served
    prepare(SOURCE, 8, None)
    assert hub.bytes_served == 2 * labels + foretold


def test_the_size_is_said_before_the_download_and_progress_during_it(hub, capsys, monkeypatch):
    monkeypatch.setattr(client, "RETRIES", 0)
    monkeypatch.setattr(decoding, "SECONDS_BETWEEN_LINES", 0)
    size = survey(SOURCE, 8, None).download_bytes
    hub.budget = 2 * hub.bytes_served
    with pytest.raises(InputError):
        prepare(SOURCE, 8, None)
    assert f"Downloading {decimal(size)} of museum/art." in capsys.readouterr().err
    hub.budget = float("inf")
    prepare(SOURCE, 8, None)
    assert "8 px: 50%" in capsys.readouterr().err


def test_an_interrupted_download_keeps_its_finished_pieces(hub, data_dir, monkeypatch):
    monkeypatch.setattr(client, "RETRIES", 0)
    size = survey(SOURCE, 8, None).download_bytes
    hub.budget = 2 * hub.bytes_served + 0.55 * size
    with pytest.raises(InputError, match=r"stopped .* Run the command again"):
        prepare(SOURCE, 8, None)
    hub.budget = float("inf")
    hub.served.clear()
    assert survey(SOURCE, 8, None).download_bytes == pytest.approx(size / 2, rel=0.05)
    resumed = Collection.open(prepare(SOURCE, 8, None))
    assert fetched(hub, "image.bytes") == [3] * 4
    assert resumed.fingerprint == Collection.open(prepare(SOURCE, 8, data_dir)).fingerprint


@pytest.mark.parametrize("cause", ["damage", "new commit"])
def test_a_piece_that_cannot_be_trusted_is_fetched_again(hub, cache, monkeypatch, cause):
    monkeypatch.setattr(client, "RETRIES", 0)
    size = survey(SOURCE, 8, None).download_bytes
    hub.budget = 2 * hub.bytes_served + 0.55 * size
    with pytest.raises(InputError):
        prepare(SOURCE, 8, None)
    hub.budget = float("inf")
    if cause == "damage":
        (checksum,) = cache.rglob("*.sum")
        piece = checksum.with_suffix("")
        piece.write_bytes(piece.read_bytes()[::-1])
    else:
        hub.commit = "b" * 40
    assert survey(SOURCE, 8, None).download_bytes == size


def test_a_warm_cache_asks_the_hub_nothing(hub):
    folder = prepare(SOURCE, 8, None)
    hub.requests.clear()
    assert prepare(SOURCE, 8, None) == folder
    assert survey(SOURCE, 8, None).download_bytes == 0
    assert not hub.requests


def test_a_branch_is_read_at_one_commit(hub):
    prepare(SOURCE.model_copy(update={"revision": "main"}), 8, None)
    assert hub.requests[0].endswith("/revision/main")
    assert {path.split("/")[5] for path in hub.requests if "/resolve/" in path} == {hub.commit}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (Source(hub="museum/none"), "no data set museum/none"),
        (Source(hub="museum/art", revision="v9"), "no revision 'v9'"),
    ],
)
def test_what_the_hub_lacks_is_named(hub, source, message):
    with pytest.raises(InputError, match=message):
        prepare(source, 8, None)


def test_a_server_that_ignores_ranges_is_refused(hub):
    hub.serves_ranges = False
    with pytest.raises(InputError, match="does not send parts"):
        prepare(SOURCE, 8, None)


@pytest.mark.parametrize("is_silent", [False, True], ids=["refusing", "silent"])
def test_without_a_network_the_way_to_the_data_is_told_soon(dead_hub, monkeypatch, is_silent):
    monkeypatch.setattr(client, "LISTING_TIMEOUT", 0.2)
    if is_silent:
        dead_hub.listen()
    start = time.monotonic()
    with pytest.raises(InputError, match=r"cannot be reached.*hf download museum/art.*--data-dir"):
        prepare(SOURCE, 8, None)
    assert time.monotonic() - start < 5
