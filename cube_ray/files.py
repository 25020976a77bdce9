"""One file layer for folders and buckets. A location is an absolute path or a URL."""

import os
import posixpath
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem


@dataclass(frozen=True, order=True)
class File:
    location: str
    size: int
    stamp: str  # changes whenever the content does: the ETag, or the file system's times

    @property
    def name(self) -> str:
        return posixpath.basename(self.location)


def is_remote(location: str) -> bool:
    return "://" in location


def filesystem(location: str) -> fsspec.AbstractFileSystem:
    if not is_remote(location):
        return LocalFileSystem(auto_mkdir=True)
    # Other processes write to the same bucket, so a remembered listing would be stale.
    return fsspec.filesystem(location.split("://")[0], use_listings_cache=False)


def list_files(location: str) -> list[File]:
    """Every file at or under `location`, sorted; none if it does not exist. Follows links."""
    if not is_remote(location):
        return sorted(_list_local(location))
    protocol = location.split("://")[0]
    found = filesystem(location).find(location, detail=True)
    return sorted(
        File(f"{protocol}://{path}", info["size"], str(info.get("ETag") or info.get("mtime")))
        for path, info in found.items()
        if not path.endswith("/")
    )


def _list_local(location: str) -> list[File]:
    # fsspec does not descend into linked folders, and data sets are often assembled from links.
    paths = [location]
    for folder, subfolders, names in os.walk(location, followlinks=True):
        here = Path(folder).resolve()
        if any(here == parent.resolve() for parent in Path(folder).parents):
            subfolders.clear()  # a link back to a parent
        else:
            paths += [os.path.join(folder, name) for name in names]
    stats = ((path, os.stat(path)) for path in paths if os.path.isfile(path))
    # `cp -p` and `rsync -a` can replace content and keep mtime, but not ctime.
    return [File(path, s.st_size, f"{s.st_mtime_ns}-{s.st_ctime_ns}") for path, s in stats]


def open_file(location: str, **options: Any) -> IO[bytes]:
    return filesystem(location).open(location, "rb", **options)


def read_bytes(location: str) -> bytes:
    return filesystem(location).cat_file(location)


def write_bytes(location: str, content: bytes) -> None:
    """Write all of `content` or nothing: no reader ever sees half a file."""
    if is_remote(location):
        filesystem(location).pipe_file(location, content)  # an object appears only when whole
        return
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove(location: str) -> None:
    """Delete a file, or a folder with all that it holds, if it exists."""
    fs = filesystem(location)
    if fs.exists(location):
        fs.rm(location, recursive=True)
