"""Decodes stimulus images to RGB."""

import io
import warnings

import numpy as np
from PIL import Image, ImageOps

from cube_ray.data.sizes import MOST_PIXELS
from cube_ray.errors import InputError

FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF")


def decode_image(content: bytes, name: str) -> np.ndarray:
    """The upright image as uint8 RGB [height, width, 3]. What is transparent becomes white."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        return np.array(_to_rgb(ImageOps.exif_transpose(image)))
    except Image.DecompressionBombError:
        raise InputError(f"The image {name} has over {MOST_PIXELS:,} pixels. Shrink it.") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{name} is not an image, or is damaged. Replace it.") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise InputError(f"Cannot decode the image {name}: {error}. Replace it.") from None


def _to_rgb(image: Image.Image) -> Image.Image:
    # Pillow would clip deep greyscale at 255, which makes nearly all of it white.
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("its signed or 32-bit values have no agreed white; use 8 or 16 bits")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
