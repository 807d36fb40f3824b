"""The check's data: noisy patterns, one for each class, which a network learns in a few steps."""

import numpy as np
from numpy.typing import ArrayLike

CLASSES, EACH, SIDE = 6, 30, 16


def load() -> dict[str, ArrayLike]:
    random = np.random.default_rng(0)
    patterns = (
        random.integers(64, 192, (CLASSES, 4, 4, 3)).repeat(SIDE // 4, 1).repeat(SIDE // 4, 2)
    )
    labels = np.arange(CLASSES).repeat(EACH)
    noise = random.integers(-64, 64, (len(labels), SIDE, SIDE, 3))
    return {"image": (patterns[labels] + noise).astype(np.uint8), "label": labels}
