"""The content of the input files: each is read, checked and hashed once, and then remembered."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from cube_ray import files
from cube_ray.data.images import decode_image
from cube_ray.data.sizes import check_image_files
from cube_ray.errors import InputError, Problems
from cube_ray.files import File
from cube_ray.pipeline.progress import progress
from cube_ray.store import digests
from cube_ray.store.tables import Row

READERS = 8


@dataclass(frozen=True)
class Image:
    name: str
    digest: str
    location: str

    @property
    def row(self) -> Row:
        return Row(self.name, self.digest)

    def read(self) -> np.ndarray:
        content = files.read_bytes(self.location)
        if digests.digest_of_content(content) != self.digest:
            raise InputError(f"{self.location} changed during the run. Run again.")
        return decode_image(content, self.location)


class Inventory:
    def __init__(self, memo_folder: str | None) -> None:
        self._folder = memo_folder
        self._known = digests.recall(memo_folder) if memo_folder else {}

    def images(self, found: Mapping[str, File]) -> dict[str, Image]:
        """Raises an InputError that names every image that cannot be decoded."""
        check_image_files(found.values())
        self._learn("Checking images", found.values(), _digest_of_image)
        return {name: Image(name, self._known[file], file.location) for name, file in found.items()}

    def digests(self, found: Iterable[File]) -> dict[File, str]:
        found = list(found)
        self._learn("Reading files", found, lambda file: digests.digest_of_file(file.location))
        return {file: self._known[file] for file in found}

    def checkpoint(self, location: str | None, setting: str) -> str | None:
        if location is None:
            return None
        found = files.list_files(location)
        if files.is_remote(location) or [file.location for file in found] != [location]:
            raise InputError(f"`{setting}` must be a local file, and {location} is not.")
        return self.digests(found)[found[0]]

    def _learn(self, title: str, found: Iterable[File], digest: Callable[[File], str]) -> None:
        unknown = [file for file in found if file not in self._known]
        if not unknown:
            return
        problems, learnt = Problems(), {}
        pool = ThreadPoolExecutor(READERS)
        try:
            with progress(title, len(unknown), minor=True) as advance:
                for file, job in [(file, pool.submit(digest, file)) for file in unknown]:
                    try:
                        with problems.gather():
                            learnt[file] = job.result()
                    except OSError as error:
                        problems.add(f"Cannot read {file.location}: {error.strerror or error}.")
                    advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
            self._known |= learnt
            if self._folder:
                digests.remember(self._folder, learnt)
        problems.raise_any()


def _digest_of_image(file: File) -> str:
    content = files.read_bytes(file.location)
    decode_image(content, file.location)
    return digests.digest_of_content(content)
