"""Finds the user's files in a folder, and names the images among them."""

import posixpath
from collections import Counter

from cube_ray.data.things import is_small_copy
from cube_ray.errors import InputError
from cube_ray.files import File, list_files

EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif")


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
    return name_images(visible_files(location), location)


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
