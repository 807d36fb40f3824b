from itertools import product

import pytest
import torch
from scipy.stats import chisquare
from torchvision.transforms import functional as vision

from fclbench.data.augment import crop_and_flip, normalise


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(count, side):
    return torch.randint(1, 256, (count, side, side, 3), dtype=torch.uint8, generator=seeded(9))


def outcomes(image, margin):
    """All that torchvision's padded random crop and flip can make of an S×S×3 image."""
    padded, side = vision.pad(image.permute(2, 0, 1), margin), len(image)
    corners = product(range(2 * margin + 1), repeat=2)
    crops = [vision.crop(padded, top, left, side, side) for top, left in corners]
    return torch.stack([*crops, *map(vision.hflip, crops)]).permute(0, 2, 3, 1)


def matches(images, candidates):
    return (images[:, None] == candidates).flatten(2).all(2)


@pytest.mark.parametrize(("side", "margin"), [(4, 0), (8, 1), (17, 2), (32, 4)])
def test_each_image_becomes_one_of_its_own_crops(side, margin):
    pixels = noise(6, side)
    for image, result in zip(pixels, crop_and_flip(pixels, seeded()), strict=True):
        assert matches(result[None], outcomes(image, margin)).sum() == 1


def test_all_crops_and_flips_are_equally_likely():
    image = noise(1, 8)
    results = crop_and_flip(image.expand(1_800, -1, -1, -1), seeded())
    counts = matches(results, outcomes(image[0], margin=1)).sum(0)
    assert counts.sum() == 1_800
    assert chisquare(counts.numpy()).pvalue > 0.01


def test_the_generator_alone_decides_and_the_input_is_left_alone():
    pixels = noise(8, 16)
    first, again, other = (crop_and_flip(pixels, seeded(seed)) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(pixels, noise(8, 16))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_normalise_is_torchvisions_with_imagenets_statistics(dtype):
    pixels = noise(3, 5)
    scaled = vision.convert_image_dtype(pixels.permute(0, 3, 1, 2), dtype)
    expected = vision.normalize(scaled, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    x = normalise(pixels, dtype)
    torch.testing.assert_close(x, expected)
    assert x.is_contiguous(memory_format=torch.channels_last)
