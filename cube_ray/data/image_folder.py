"""Matches the images that recordings and labels refer to with the files in a folder."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from cube_ray.data.listing import name_images, visible_files
from cube_ray.data.pickles import open_pickled
from cube_ray.data.recording import Split, some
from cube_ray.data.sizes import check_metadata
from cube_ray.data.things import SPLIT_FOLDERS, in_event_order, is_things_path
from cube_ray.errors import InputError, Problems


class ImageFolder:
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self._files = visible_files(location)
        self.images = name_images(self._files, location)
        self._by_file_name: dict[str, list[str]] = defaultdict(list)
        for name in self.images:
            file_name = _fold(name).rpartition("/")[2]
            self._by_file_name[file_name].append(name)
            self._by_file_name[file_name.rpartition(".")[0]].append(name)
        self._matches: dict[str, list[str]] = {}  # participants mostly saw the same images
        self._splits: dict[Split, list[str]] = {}

    def matches(self, reference: str) -> list[str]:
        """The names of the images that fit a file name or path, with or without its extension."""
        if reference not in self._matches:
            self._matches[reference] = self._match(reference)
        return self._matches[reference]

    def resolve(self, references: Iterable[str], source: str) -> dict[str, str]:
        """The one image that each reference means."""
        found = {reference: self.matches(reference) for reference in references}
        problems = Problems()
        if missing := [reference for reference, names in found.items() if not names]:
            problems.add(
                f"{self.location} lacks {len(missing):,} of the images in {source}: "
                f"{some(missing)}. Add them, or correct `images`."
            )
        earlier: dict[str, list[str]] = defaultdict(list)
        for reference, names in found.items():
            if len(names) > 1:
                problems.add(self.ambiguity(reference))
            elif names:
                others = [each for each in earlier[names[0]] if not _could_be_one(each, reference)]
                earlier[names[0]].append(reference)
                if others:
                    problems.add(
                        f"`{others[0]}` and `{reference}` both fit only {self._path(names[0])}. "
                        "Keep the images in their folders, or write both the same way."
                    )
        problems.raise_any()
        return {reference: names[0] for reference, names in found.items()}

    def ambiguity(self, reference: str) -> str:
        files = " and ".join(self.images[name].location for name in self.matches(reference)[:2])
        return f"`{reference}` fits both {files}. Name it by its relative path, or remove one."

    def of_split(self, split: Split) -> list[str]:
        """A split's images in event order, for the recordings that only number them."""
        if split not in self._splits:
            self._splits[split] = self._listed.get(split) or in_event_order(
                name for name in self.images if self._split_of(name) == split
            )
        if not self._splits[split]:
            raise InputError(
                f"These recordings name no images, so {self.location} must hold the folders "
                "training_images and test_images, or THINGS-EEG2's image_metadata.npy."
            )
        return self._splits[split]

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        for file in self._files.values():
            if file.name == "image_metadata.npy":
                check_metadata(file.location, file.size)
                metadata = open_pickled(file)
                return {
                    split: metadata.texts(f"{split}_img_files").ravel().tolist()
                    for split in ("train", "test")
                }
        return {}

    def _path(self, name: str) -> str:
        return self.images[name].location[len(self.location) + 1 :] or name

    def _split_of(self, name: str) -> str | None:
        folders = reversed(self._path(name).lower().split("/"))
        return next((SPLIT_FOLDERS[each] for each in folders if each in SPLIT_FOLDERS), None)

    def _match(self, reference: str) -> list[str]:
        path = _fold(reference)
        folder, _, file_name = path.rpartition("/")
        namesakes = self._by_file_name.get(file_name, [])
        if len(namesakes) == 1 and (not folder or is_things_path(path)):
            return namesakes
        if exact := [name for name in namesakes if self._path(name) == reference]:
            return exact
        folders = {name: _fold(self._path(name)).rpartition("/")[0] for name in namesakes}
        # Only the file that shares most folders with the reference: `cat/001` is never `dog/001`.
        fitting = [
            name
            for name in namesakes
            if _ends_with(f"{_fold(self.location)}/{folders[name]}", folder)
        ]
        if not fitting:
            fitting = [name for name in namesakes if _ends_with(folder, folders[name])]
            deepest = max((len(folders[name]) for name in fitting), default=0)
            # A bare file does not stand in for `cat/001` where folders tell namesakes apart.
            fitting = [name for name in fitting if len(folders[name]) == deepest]
            fitting = fitting if deepest or len(namesakes) == 1 else []
        return fitting or (namesakes if is_things_path(path) else [])


def _fold(path: str) -> str:
    """Without the differences that Windows and macOS make and ignore."""
    path = unicodedata.normalize("NFC", path.strip()).casefold().replace("\\", "/")
    return posixpath.normpath(path) if "./" in path or "//" in path else path


def _ends_with(folder: str, end: str) -> bool:
    return not end or f"/{folder.rstrip('/')}".endswith(f"/{end.lstrip('/')}")


def _could_be_one(first: str, second: str) -> bool:
    folders = sorted((posixpath.dirname(_fold(each)) for each in (first, second)), key=len)
    return _ends_with(folders[1], folders[0])
