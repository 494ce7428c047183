"""Reading and writing image files."""

import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base

from bcsbench.arrays import Array
from bcsbench.errors import InputError

SUFFIXES = {".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
MAX_PIXELS = 128_000_000
_SIGNED = 2


def is_image(path: Path) -> bool:
    """Whether a folder's entry counts as one of its images. Hidden files, such as macOS's `._*`, do not."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def read_image(path: str | Path) -> Array:
    """Pixels in [0, 1], upright and without alpha: H×W for a grey image, H×W×3 for a colour one."""
    try:
        # Given a path, Pillow maps a raw TIFF into memory and then gets its rotation wrong.
        with warnings.catch_warnings(action="ignore"), Path(path).open("rb") as file, Image.open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; crop or shrink it")
            # A camera's JPEG may carry a preview as a second frame.
            if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
                raise ValueError("it has several pages or frames; save the one you mean as a file of its own")
            return _pixels(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "it is no image, or is damaged" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"Cannot read the image {path}: {cause}. Replace the file or leave it out.") from None


def grey_if_equal(pixels: Array) -> Array:
    """An image whose three channels are equal is grey already, under every protocol."""
    return pixels[..., 0] if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels


def to_bytes(image: Array) -> Array:
    """An image in [0, 1] as 8-bit integers."""
    levels: Array = np.round(np.clip(image, 0, 1) * 255).astype(np.uint8)
    return levels


def encode_png(image: Array) -> bytes:
    buffer = BytesIO()
    Image.fromarray(to_bytes(image)).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _pixels(image: Image.Image) -> Array:
    tags = getattr(image, "tag_v2", {})
    signed, white_is_zero = _SIGNED in tags.get(Base.SampleFormat, ()), tags.get(Base.PhotometricInterpretation) == 0
    # Pillow widens 16-bit PGM to its 32-bit mode.
    sixteen_bit = image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM")
    if signed or (image.mode == "I" and not sixteen_bit):
        raise ValueError("signed or 32-bit integers have no agreed white level; save it as 8-bit or 16-bit unsigned")
    image = ImageOps.exif_transpose(image)
    if sixteen_bit:
        levels = np.asarray(image)  # Pillow turns white-is-zero round only at 8 bits or fewer
        return np.asarray((65535 - levels if white_is_zero else levels) / 65535)
    if image.mode == "F":
        values = np.asarray(image, dtype=np.float64)
        if not (values.min() >= 0 and values.max() <= 1):
            raise ValueError(f"its floats span {values.min():g} to {values.max():g}; scale them to [0, 1]")
        return 1 - values if white_is_zero else values
    if image.mode in ("1", "L", "LA"):
        return np.asarray(image.convert("L"), np.float64) / 255
    return grey_if_equal(np.asarray(image.convert("RGB"))) / 255
