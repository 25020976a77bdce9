"""How large an input may be. Each limit is checked before the input is read or decoded."""

from collections.abc import Iterable

from cube_ray.errors import InputError, Problems
from cube_ray.files import File

MB = 10**6
MOST_PIXELS = 80_000_000
LARGEST_IMAGE = 250 * MB  # that many pixels fit, even uncompressed
LARGEST_METADATA = 200 * MB  # colour labels, or a table of images or trials; THINGS needs about 20


def check_image_files(images: Iterable[File]) -> None:
    problems = Problems()
    for file in images:
        if file.size > LARGEST_IMAGE:
            problems.add(f"{_too_large(file.location, file.size, LARGEST_IMAGE)} Shrink the image.")
    problems.raise_any()


def check_metadata(source: str, size: int) -> None:
    if size > LARGEST_METADATA:
        raise InputError(
            f"{_too_large(source, size, LARGEST_METADATA)} Keep only the columns and lines that "
            "are needed."
        )


def _too_large(source: str, size: int, limit: int) -> str:
    return f"{source} takes {-(-size // MB):,} MB, and the limit is {limit // MB} MB."
