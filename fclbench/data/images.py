"""From an image as it comes to square RGB pixels, and a digest of what it showed before."""

import warnings
from collections.abc import Sequence
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fclbench.data.table import Pixels, RawImage, Vectors
from fclbench.errors import InputError
from fclbench.text import printable

# Pillow can open more, but some of the rest, such as EPS, by running another program.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")
MOST_PIXELS = 400_000_000
LARGEST_FILE = 3_000_000_000
_PIXELS_PER_STRIP = 2**22

# Pillow refuses twice this, from the header alone. Its own limit is below a phone's 200 megapixels.
Image.MAX_IMAGE_PIXELS = MOST_PIXELS // 2

# Comments and application segments, but for Adobe's, which tells how the colours are coded.
_JPEG_METADATA = {*range(0xE0, 0xEE), 0xEF, 0xFE}
_JPEG_HEADERS = {bytes([0xFF, kind]) for kind in (*_JPEG_METADATA, 0xEE, 0xDB, 0xC4, 0xC0, 0xC2)}


class UnreadableError(Exception):
    """An image cannot be decoded. The message says why, in a few words."""


def decode(raw: RawImage, size: int) -> tuple[bytes, bytes]:
    """The image's SHA-256 digest, and its pixels at `size` × `size` × 3."""
    content = _read(raw) if isinstance(raw, Path) else raw
    try:
        # Pillow warns of large scans and of flawed metadata, and reads both.
        with warnings.catch_warnings(action="ignore"):
            return _decode(content, size)
    except UnreadableError:
        raise
    except UnidentifiedImageError:
        raise UnreadableError("not a JPEG, PNG, TIFF, WebP, BMP or GIF image") from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"more than {MOST_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Pillow's decoders raise errors of many kinds.
        raise UnreadableError(f"damaged: {str(error) or type(error).__name__}") from None


def to_pixels(raw: RawImage, size: int) -> Pixels:
    """The image as a network is trained on it: `size` × `size` × 3. Raises `UnreadableError`."""
    return np.frombuffer(decode(raw, size)[1], np.uint8).reshape(size, size, 3)


def unreadable(faults: Sequence[tuple[str, str]]) -> InputError:
    """The one error for all images that cannot be read, from each one's place and cause."""
    count = f"{len(faults):,} image{'s' * (len(faults) > 1)}"
    lines = [printable(f"  {place}: {cause}") for place, cause in faults]
    return InputError("\n".join([f"Cannot read {count}. Replace or remove:", *lines]))


def upright_rgb(image: Image.Image) -> Image.Image:
    """The image as a viewer shows it on white. It may be changed in place."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("I", "F"):
        raise UnreadableError("its pixels have no fixed range: save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):
        # Pillow's own conversion would clip at 255, not scale.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UnreadableError("no such file")
        if path.stat().st_size > LARGEST_FILE:
            raise UnreadableError(f"larger than {LARGEST_FILE // 10**9} GB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(str(error.strerror).lower()) from None


def _decode(raw: bytes | Pixels | Vectors, size: int) -> tuple[bytes, bytes]:
    if isinstance(raw, np.ndarray):
        image = Image.fromarray(raw)
    else:
        image = Image.open(BytesIO(raw), formats=FORMATS)
    if isinstance(raw, bytes) and image.format in ("JPEG", "MPO"):
        # JPEG decoders differ in their last bits, so the file identifies the image. That also
        # lets the decoder skip the detail that resizing would discard.
        digest = _jpeg_digest(raw, image)
        image.draft("RGB", (2 * size, 2 * size))
        image = upright_rgb(image)
    else:
        image = upright_rgb(image)
        digest = _pixel_digest(image)
    return digest, image.resize((size, size), Image.Resampling.BILINEAR).tobytes()


def _jpeg_digest(raw: bytes, image: Image.Image) -> bytes:
    """Without the metadata that cataloguing adds, but for the turn that it asks for."""
    digest, at = sha256(repr(image.getexif().get(ExifTags.Base.Orientation, 1)).encode()), 2
    while raw[at : at + 2] in _JPEG_HEADERS:
        end = at + 2 + int.from_bytes(raw[at + 2 : at + 4])
        if raw[at + 1] not in _JPEG_METADATA:
            digest.update(raw[at:end])
        at = end
    digest.update(memoryview(raw)[at:])
    return digest.digest()


def _pixel_digest(image: Image.Image) -> bytes:
    digest, (width, height) = sha256(repr(image.size).encode()), image.size
    # In strips, so that a large scan is not copied whole.
    step = max(1, _PIXELS_PER_STRIP // width)
    for top in range(0, height, step):
        digest.update(image.crop((0, top, width, min(top + step, height))).tobytes())
    return digest.digest()
