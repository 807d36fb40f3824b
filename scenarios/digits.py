"""The data of the `digits` scenario: 1,797 handwritten digits that come with scikit-learn."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.datasets import load_digits

# A pixel counts the inked points in a 4 × 4 block of the scan.
MOST_INK = 16


def load() -> dict[str, ArrayLike]:
    digits = load_digits()
    images = np.rint(digits.images * (255 / MOST_INK)).astype(np.uint8)
    return {"image": images, "label": digits.target}
