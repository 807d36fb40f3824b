"""Read parts of a data set's files from the Hugging Face hub, all at one commit."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, hf_hub_url
from huggingface_hub.errors import (  # type: ignore[attr-defined]
    HTTPError,
    OfflineModeIsEnabled,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    http_backoff,
)

from fclbench.data.repository import download_command
from fclbench.errors import InputError

# The first request shows whether there is a network, so it gives up soon and is not repeated.
LISTING_TIMEOUT = 5
READ_TIMEOUT = 30
RETRIES = 4
REQUESTS_PER_FILE = 8


@dataclass(frozen=True)
class HubFile:
    path: str
    location: str
    size: int

    def read(self, spans: Sequence[range]) -> Iterable[bytes]:
        # A label column is hundreds of tiny spans, whose cost is the wait for each answer.
        with ThreadPoolExecutor(REQUESTS_PER_FILE) as threads:
            yield from threads.map(self._fetch, spans)

    def _fetch(self, span: range) -> bytes:
        headers = build_hf_headers() | {"range": f"bytes={span.start}-{span.stop - 1}"}
        try:
            response = http_backoff(
                "GET", self.location, headers=headers, timeout=READ_TIMEOUT, max_retries=RETRIES
            )
            hf_raise_for_status(response)
        except HTTPError as error:
            raise InputError(
                f"The download of {self.location} stopped ({_cause(error)}). "
                "Run the command again: it keeps what is finished."
            ) from None
        if len(response.content) != len(span):
            raise InputError(
                f"The server of {self.location} does not send parts of files. "
                "Download the whole data set, and pass its folder as --data-dir."
            )
        return response.content


def list_files(name: str, revision: str | None) -> list[HubFile]:
    """The data set's files, at the commit for which `revision` stands now."""
    api = HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None)
    try:
        info = api.dataset_info(
            name, revision=revision, files_metadata=True, timeout=LISTING_TIMEOUT
        )
    except RevisionNotFoundError:
        raise InputError(f"{name} has no revision {revision!r}: check data.revision.") from None
    except RepositoryNotFoundError:
        raise InputError(
            f"The hub has no data set {name} that you may read. "
            "Check its name, and log in with `hf auth login` if it is private or gated."
        ) from None
    # A ValueError is an answer that is not JSON, such as a network's login page.
    except (HTTPError, OfflineModeIsEnabled, ValueError) as error:
        raise InputError(
            f"{name} is not in the cache, and the hub cannot be reached ({_cause(error)}). "
            f"Connect and try again, or run `{download_command(name, Path('DIR'))}` on another "
            "machine, copy DIR here, and pass --data-dir DIR."
        ) from None
    return [
        HubFile(
            file.rfilename,
            hf_hub_url(
                name, file.rfilename, repo_type="dataset", revision=info.sha, endpoint=api.endpoint
            ),
            file.size or 0,
        )
        for file in info.siblings or ()
    ]


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
