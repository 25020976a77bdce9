"""One file layer for folders and buckets. A location is an absolute path or a URL."""

import errno
import os
import posixpath
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from pathlib import Path
from stat import S_ISREG, ST_DEV, ST_INO
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from cube_ray.errors import StorageFailed

PARTIAL = ".partial"  # ends the name of a file that is still being written
SECONDS_UNTIL_ABANDONED = 600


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
    if location.startswith("s3://"):
        from cube_ray import buckets  # slow to import

        return buckets.connect()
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
    identity = cache(lambda folder: itemgetter(ST_DEV, ST_INO)(os.stat(folder)))
    paths, found = [location], []
    for folder, subfolders, names in os.walk(location, followlinks=True):
        if identity(folder) in map(identity, Path(folder).parents):
            subfolders.clear()  # a link back to a parent
        else:
            paths += [os.path.join(folder, name) for name in names if not name.endswith(PARTIAL)]
    for path in paths:
        with suppress(OSError):  # a broken link, or a file that another run has removed
            if S_ISREG((s := os.stat(path)).st_mode):
                # `cp -p` and `rsync -a` can replace content and keep mtime, but not ctime.
                found.append(File(path, s.st_size, f"{s.st_mtime_ns}-{s.st_ctime_ns}"))
    return found


def open_file(location: str, **options: Any) -> IO[bytes]:
    return filesystem(location).open(location, "rb", **options)


def read_bytes(location: str) -> bytes:
    return filesystem(location).cat_file(location)


def write_bytes(location: str, content: bytes) -> None:
    """Write all of `content` or nothing: no reader ever sees half a file."""
    if is_remote(location):
        filesystem(location).pipe_file(location, content)  # an object appears only when whole
        return
    with replacing(Path(location)) as partial:
        partial.write_bytes(content)


def download(location: str, path: str) -> None:
    """Copy a file to this machine, whole or not at all."""
    with replacing(Path(path)) as partial:
        filesystem(location).get_file(location, str(partial))


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a path to write to, which then takes the place of `target`."""
    partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(target.parent)
        yield partial
        partial.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StorageFailed(
                f"The disk is full at {target}. Free some space, and run again."
            ) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


@cache  # once a process
def _remove_abandoned(folder: Path) -> None:
    """Delete what killed writers left. A recent file may have a live writer, on any node."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}{PARTIAL}"):
        with suppress(OSError):  # another process may be doing the same
            if time.time() - partial.stat().st_mtime > SECONDS_UNTIL_ABANDONED:
                partial.unlink()


def remove(location: str) -> None:
    """Delete a file if it exists. A bucket that forbids deleting keeps it."""
    forbidden = [PermissionError] if is_remote(location) else []
    with suppress(FileNotFoundError, *forbidden):
        filesystem(location).rm_file(location)  # `rm` would read brackets as a pattern
