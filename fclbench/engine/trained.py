"""The trained model that a run keeps: all that its strategy needs to predict, and nothing else."""

import shutil
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel
from safetensors.torch import save

from fclbench.data.augment import IMAGENET_MEAN, IMAGENET_STD
from fclbench.engine.shelf import Shelf
from fclbench.engine.venue import Venue
from fclbench.federation.packing import Packed
from fclbench.federation.strategy import Strategy
from fclbench.federation.transport import Version
from fclbench.files import atomically
from fclbench.results.record import Data
from fclbench.spec.settings import Settings
from fclbench.spec.values import Plain

FOLDER, CARD, WEIGHTS, STATE = "model", "model.json", "weights.safetensors", "state"


class Preprocessing(BaseModel):
    """Upright RGB, resized without cropping, scaled to 0..1, and standardised."""

    size: int
    resample: Literal["bilinear"] = "bilinear"
    mean: tuple[float, float, float] = IMAGENET_MEAN
    std: tuple[float, float, float] = IMAGENET_STD


class Card(BaseModel):
    format: Literal[1] = 1
    class_names: list[str]
    task_names: list[str]
    task_classes: list[list[int]]
    client_names: list[str]
    preprocessing: Preprocessing | None
    """None for feature vectors, which go in as they are."""
    settings: Settings
    seed: int
    strategy: str
    strategy_settings: dict[str, Plain]
    has_own_predict: bool
    """Whether predicting takes the strategy's code, and not just the network."""
    weights_sha256: str
    shared: dict[str, str]
    """The digests of other state that predicting uses."""
    local: dict[int, dict[str, str]]


def has_trained_model(run: Path) -> bool:
    return (run / FOLDER / CARD).is_file()


def keep_trained_model(
    venue: Venue,
    data: Data,
    predictor: Iterable[str],
    server_state: Mapping[str, Packed],
    clients: Mapping[int, dict[str, Version]],
) -> None:
    """`predictor` names the state that scoring used."""
    spec, folder, used = venue.job.spec, venue.job.folder / FOLDER, set(predictor)
    shutil.rmtree(folder, ignore_errors=True)
    weights = server_state["weights"].view(torch.device("cpu"))
    content = save({name: tensor.contiguous() for name, tensor in weights.items()})
    with atomically(folder / WEIGHTS) as draft:
        draft.write_bytes(content)

    shelf = Shelf(folder / STATE)
    shared = {name: server_state[name] for name in used.intersection(server_state) - {"weights"}}
    local = {
        client: {name: own[name].digest for name in used.intersection(own)}
        for client, own in clients.items()
        if used.intersection(own)
    }
    for packed in shared.values():
        shelf.put(packed)
    for digest in {digest for own in local.values() for digest in own.values()}:
        shelf.put(venue.shelf.get(digest))

    settings = spec.settings
    card = Card(
        class_names=data.class_names,
        task_names=data.task_names,
        task_classes=[occurs.nonzero()[:, 0].tolist() for occurs in venue.bench.task_classes],
        client_names=data.client_names or list(map(str, range(settings.clients))),
        preprocessing=None if settings.inputs else Preprocessing(size=settings.image_size),
        settings=settings,
        seed=spec.seed,
        strategy=spec.strategy,
        strategy_settings=spec.strategy_settings,
        has_own_predict=venue.job.strategy.predict is not Strategy.predict,
        weights_sha256=sha256(content).hexdigest(),
        shared={name: packed.digest for name, packed in shared.items()},
        local=local,
    )
    with atomically(folder / CARD) as draft:  # Last, so that a model with a card is whole.
        draft.write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")
