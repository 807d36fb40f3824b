"""ImageNet weights, from the Hugging Face hub or its cache."""

from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path

import huggingface_hub as hub
from safetensors.torch import load_file
from torch import Tensor

from fclbench.errors import InputError
from fclbench.files import cache_dir
from fclbench.terminal import say

FILE = "model.safetensors"
PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class Weights:
    """One exact file, so that results do not change when its repository does."""

    repository: str
    revision: str
    sha256: str
    megabytes: int


RESNET18 = Weights(
    repository="timm/resnet18.a1_in1k",
    revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
    sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    megabytes=47,
)
EFFICIENTNET_B0 = Weights(
    repository="timm/efficientnet_b0.ra_in1k",
    revision="1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    sha256="d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd",
    megabytes=21,
)


def load(weights: Weights) -> dict[str, Tensor]:
    return load_file(fetch(weights))


def fetch(weights: Weights) -> Path:
    """The file, which is downloaded only if the cache lacks it or holds a damaged copy."""
    if (sent := received(weights.sha256)).is_file() and _is_intact(sent, weights):
        return sent
    cached = hub.try_to_load_from_cache(weights.repository, FILE, revision=weights.revision)
    if isinstance(cached, str) and _is_intact(Path(cached), weights):
        return Path(cached)
    try:
        return _download(weights, replace=isinstance(cached, str))
    except Exception as error:  # The hub lets its HTTP client's errors through, and changes client.
        raise InputError(
            f"Cannot get the pretrained weights {weights.repository} ({weights.megabytes} MB): "
            f"{type(error).__name__}: {' '.join(str(error).split())}\n"
            f"Where huggingface.co can be reached, run `hf download {weights.repository} {FILE} "
            f"--revision {weights.revision}` and copy the hub's cache to "
            f"{hub.constants.HF_HUB_CACHE}. Or train from scratch with `--set pretrained=false`."
        ) from error


def received(sha256: str) -> Path:
    """Where a cluster's node, which may have no way to the hub, keeps a file that it was sent."""
    return cache_dir() / "received" / sha256 / FILE


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _download(weights: Weights, *, replace: bool) -> Path:
    # Asked first, because a download retries for minutes and takes its timeout from the user.
    url = hub.hf_hub_url(weights.repository, FILE, revision=weights.revision)
    hub.get_hf_file_metadata(url, timeout=PATIENCE_SECONDS)
    say(f"Downloading the pretrained weights {weights.repository} ({weights.megabytes} MB).")
    path = Path(
        hub.hf_hub_download(
            weights.repository, FILE, revision=weights.revision, force_download=replace
        )
    )
    if not _is_intact(path, weights):
        raise ValueError("the downloaded file has the wrong checksum.")
    return path


def _is_intact(path: Path, weights: Weights) -> bool:
    return digest(path) == weights.sha256
