"""Finds stimulus images and decodes them to RGB."""

import io
import posixpath
import warnings
from collections import Counter

import numpy as np
from PIL import Image, ImageOps

from cube_ray.data.sizes import MOST_PIXELS, check_image_files
from cube_ray.data.things import SMALL_COPIES
from cube_ray.errors import InputError
from cube_ray.files import File, list_files

EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif")
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF")


def visible_files(location: str) -> dict[str, File]:
    """The files under `location` by relative path, less those that operating systems leave."""
    start = len(location.rstrip("/")) + 1
    try:
        files = {file.location[start:] or file.name: file for file in list_files(location)}
    except OSError as error:
        raise InputError(f"Cannot list {location}: {error}.") from None
    return {
        path: file
        for path, file in files.items()
        if "/." not in f"/{path}" and "__MACOSX/" not in path
    }


def find_images(location: str) -> dict[str, File]:
    """All images under a folder, by file name where that is unique, otherwise by relative path."""
    images = name_images(visible_files(location), location)
    check_image_files(images.values())
    return images


def name_images(files: dict[str, File], location: str) -> dict[str, File]:
    paths = {path: posixpath.basename(path) for path in files if path.lower().endswith(EXTENSIONS)}
    if not paths:
        raise InputError(
            f"There are no images in {location}. Name a folder of {', '.join(EXTENSIONS)} files."
        )
    originals = {name for path, name in paths.items() if not is_small_copy(path)}
    paths = {
        path: name
        for path, name in paths.items()
        if not (is_small_copy(path) and name in originals)
    }
    uses = Counter(paths.values())
    return {name if uses[name] == 1 else path: files[path] for path, name in paths.items()}


def is_small_copy(path: str) -> bool:
    return f"/{SMALL_COPIES}/" in f"/{path}"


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
