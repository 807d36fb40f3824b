"""From an image as it comes to square RGB pixels, and a digest of what it showed before."""

import warnings
from hashlib import sha256
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps

from fclbench.data.table import RawImage

# Pillow can open more, but some of the rest, such as EPS, by running another program.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")


def decode(raw: RawImage, size: int) -> tuple[bytes, bytes]:
    """The image's SHA-256 digest, and its pixels at `size` × `size` × 3."""
    if isinstance(raw, bytes):
        # Scans of 90 megapixels, where Pillow starts to warn, are common. It refuses twice that.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(BytesIO(raw), formats=FORMATS)
    else:
        image = Image.fromarray(raw)
    if isinstance(raw, bytes) and image.format in ("JPEG", "MPO"):
        # JPEG decoders differ in their last bits, so the file identifies the image. That also
        # lets the decoder skip the detail that resizing would discard.
        digest = sha256(raw)
        image.draft("RGB", (2 * size, 2 * size))
        image = _upright_rgb(image)
    else:
        image = _upright_rgb(image)
        digest = sha256(repr(image.size).encode())
        digest.update(image.tobytes())
    return digest.digest(), image.resize((size, size), Image.Resampling.BILINEAR).tobytes()


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):
        # Pillow's own conversion would clip at 255, not scale.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
