"""Still images, upright and in 8-bit RGB."""

import threading
from contextlib import nullcontext
from typing import Any, BinaryIO

import numpy as np

from zoo.errors import ZooError
from zoo_plugins.extractors.containers import check_pixels, library, unusable

MOST_PIXELS = 150_000_000

# Pillow knows more, but hands some of those to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "ICO")
_LARGE = 25_000_000
_one_large_at_a_time = threading.Lock()


def fitted(width: float, height: float, side: int) -> tuple[int, int]:
    """Shrunk until the shorter side is at most `side`. A strip is squeezed to 8 to 1."""
    scale = min(1, side / min(width, height))
    longest = 8 * min(width, height)
    return max(round(min(width, longest) * scale), 1), max(round(min(height, longest) * scale), 1)


def _eight_bits(image: Any) -> Any:
    """Pillow would clip deeper greys at 255. Floats run from 0 to 1, and integers to 65,535."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    low, high = min(values.min(), 0), max(values.max(), 1 if image.mode == "F" else 65_535)
    grey = ((values - low) * (255 / (high - low))).round().astype(np.uint8)
    return library("PIL.Image").fromarray(grey)


def _decode(image: Any, side: int) -> Any:
    pil = library("PIL.Image")
    image.draft(None, (2 * side, 2 * side))
    with _one_large_at_a_time if image.width * image.height > _LARGE else nullcontext():
        image.load()
        library("PIL.ImageOps").exif_transpose(image, in_place=True)
        image = _eight_bits(image)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        image = image if image.mode == mode else image.convert(mode)
        image = image.resize(fitted(image.width, image.height, side), pil.Resampling.BICUBIC)
    if mode == "RGBA":
        image = pil.alpha_composite(pil.new(mode, image.size, "white"), image).convert("RGB")
    return image


def read_photo(file: BinaryIO, side: int) -> Any:
    """A Pillow image, `fitted` to `side`, or None if the file is in no format for images."""
    pil = library("PIL.Image")
    pil.init()
    try:
        with pil.open(file, formats=[name for name in _FORMATS if name in pil.OPEN]) as image:
            check_pixels(image.width, image.height, MOST_PIXELS)
            return _decode(image, side)
    except pil.UnidentifiedImageError:
        return None
    except pil.DecompressionBombError as error:
        raise unusable(
            f"it is past the limit of {MOST_PIXELS:,} pixels", "Scale it down."
        ) from error
    except ZooError:
        raise
    except Exception as error:  # each format's decoder fails in its own way
        raise unusable(f"it is cut short or damaged ({error})") from error
