import numpy as np
import pytest
from PIL import ExifTags, Image

from fclbench.data.images import decode
from support.hub import encode

GRAY = np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8)
CLEAN = Image.fromarray(GRAY).convert("RGB")


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encode(CLEAN.transpose(Image.Transpose.ROTATE_90), exif=exif)


FORMS = {
    "array": GRAY,
    "grayscale": encode(Image.fromarray(GRAY)),
    "palette": encode(Image.fromarray(GRAY).convert("P")),
    "alpha": encode(CLEAN.convert("RGBA")),
    "16-bit": encode(Image.fromarray(GRAY.astype(np.uint16) * 257)),
    "uncompressed": encode(CLEAN, compress_level=0),
    "bmp": encode(CLEAN, "BMP"),
    "cmyk": encode(CLEAN.convert("CMYK"), "TIFF"),
    "webp": encode(CLEAN, "WEBP", lossless=True),
    "turned": turned(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_lossless_form_of_an_image_is_the_same_image(form):
    assert decode(FORMS[form], 8) == decode(encode(CLEAN), 8)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_the_digest_is_of_the_image_before_resizing(kind):
    raw = encode(CLEAN.resize((256, 256)), kind)
    assert decode(raw, 4)[0] == decode(raw, 200)[0] != decode(encode(CLEAN, kind), 4)[0]


def test_the_digest_covers_the_shape():
    assert decode(GRAY, 4)[0] != decode(GRAY.reshape(16, 12), 4)[0]


def test_a_large_scan_looks_as_if_it_were_decoded_in_full():
    scan = CLEAN.resize((1600, 1200))
    pixels = np.frombuffer(decode(encode(scan, "JPEG", quality=95), 32)[1], np.uint8)
    exact = np.ravel(scan.resize((32, 32), Image.Resampling.BILINEAR))
    assert np.abs(pixels.astype(int) - exact).mean() < 1


def test_what_is_transparent_is_white():
    assert decode(encode(Image.new("RGBA", (4, 4))), 2)[1] == b"\xff" * 12


def test_a_jpegs_metadata_is_no_part_of_its_identity_but_its_turn_and_its_pixels_are():
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (16, 24, 3), np.uint8))
    titled, turned = Image.Exif(), Image.Exif()
    titled[ExifTags.Base.ImageDescription], turned[ExifTags.Base.Orientation] = "Harbour", 6
    plain, *alike = (
        decode(encode(image, "JPEG", **options), 8)[0]
        for options in ({}, {"exif": titled}, {"comment": "verso"}, {"dpi": (300, 300)})
    )
    assert alike == [plain] * 3
    for options in ({"exif": turned}, {"quality": 20}):
        assert decode(encode(image, "JPEG", **options), 8)[0] != plain
