"""Decode CIFAR-100 for the peers, as fclbench does for its own cache."""

from io import BytesIO
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.peers.drivers import cifar
from fclbench import InputError


def decode_cifar100(data_dir: Path, folder: Path) -> None:
    source = data_dir / "uoft-cs" / "cifar100"
    for split in get_args(cifar.Split):
        shards = sorted(source.rglob(f"{split}-*.parquet"))
        if not shards:
            raise InputError(
                f"{source} has no {split}-*.parquet. Put a copy of the data set there."
            )
        table = pq.read_table(shards, columns=["img", "fine_label"]).to_pydict()
        pixels, labels = cifar.files(folder, split)
        np.save(pixels, [np.asarray(Image.open(BytesIO(each["bytes"]))) for each in table["img"]])
        np.save(labels, table["fine_label"])
