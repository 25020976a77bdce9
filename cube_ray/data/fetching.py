"""Brings public data to a folder or bucket, and goes on from where it was interrupted."""

import hashlib
import json
import posixpath
import re
import shutil
import tempfile
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock

from cube_ray.config.base import nearest
from cube_ray.data.catalogue import CATALOGUE, Collection, Download
from cube_ray.errors import InputError, Problems, WorkFailed
from cube_ray.files import filesystem, is_remote, list_files, read_bytes, replacing, write_bytes

CHUNK_BYTES = 1 << 20
TIMEOUT = 60  # seconds of silence
LARGEST_UNPACKING = 20  # times an archive's own size
RECORDS = ".fetched"  # in the destination: what is finished, and downloads under way

Progress = Callable[[int, int], None]  # bytes so far, and in all


def choose(
    names: Sequence[str],
    participants: Sequence[int] | None = None,
    catalogue: Mapping[str, Collection] = CATALOGUE,
) -> list[Collection]:
    """The named collections, with only these participants' downloads."""
    problems = Problems()
    chosen = []
    for name in dict.fromkeys(names):
        if name not in catalogue:
            problems.add(f"There is no `{name}` to fetch; {nearest(name, catalogue)}")
            continue
        downloads = catalogue[name].downloads
        known = {each.participant for each in downloads if each.participant}
        if known and (unknown := set(participants or ()) - known):
            problems.add(f"`{name}` has participants 1 to {max(known)}, not {min(unknown)}.")
        wanted = (None, *(participants or known))
        downloads = tuple(each for each in downloads if each.participant in wanted)
        chosen.append(replace(catalogue[name], downloads=downloads))
    problems.raise_any()
    return chosen


def is_fetched(download: Download, destination: str) -> bool:
    """Whether it was finished, and all that it brought is still there."""
    try:
        record = json.loads(read_bytes(f"{destination}/{RECORDS}/{_label(download)}.json"))
    except FileNotFoundError:
        return False
    present = {
        file.location.removeprefix(f"{destination}/"): file.size
        for file in list_files(f"{destination}/{download.path}")
    }
    return record["sizes"].items() <= present.items()


def fetch_one(download: Download, destination: str, progress: Progress = lambda *_: None) -> None:
    """Download, check and deliver. Nothing appears under its final name until it is whole."""
    partial = _staging_folder(destination) / f"{_label(download)}.partial"
    with FileLock(partial.with_suffix(".lock")):  # two runs would both append to it
        if not is_fetched(download, destination):
            _fetch(download, partial, destination, progress)


def _fetch(download: Download, partial: Path, destination: str, progress: Progress) -> None:
    try:
        _download(download, partial, progress)
    except (OSError, HTTPException) as error:
        raise WorkFailed(
            f"Could not download {download.url}: {error}. Run the same command to go on."
        ) from None
    with partial.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if download.sha256 not in (None, digest):
        partial.unlink()
        raise WorkFailed(
            f"{download.url} arrived with SHA-256 {digest}, not {download.sha256}, and was "
            "discarded. Try again; if it repeats, the source has changed."
        )
    if download.is_zip:
        sizes = _unpack(partial, download, destination)
    else:
        sizes = {download.path: partial.stat().st_size}
        _deliver(partial, f"{destination}/{download.path}")
    record = {"url": download.url, "sha256": digest, "sizes": sizes}
    write_bytes(f"{destination}/{RECORDS}/{_label(download)}.json", json.dumps(record).encode())
    partial.unlink(missing_ok=True)
    partial.with_suffix(".etag").unlink(missing_ok=True)


def _label(download: Download) -> str:
    source = hashlib.sha256(f"{download.url} {download.sha256}".encode()).hexdigest()
    return f"{download.path.replace('/', '-')}-{source[:12]}"


def _staging_folder(destination: str) -> Path:
    """Beside the destination, so that delivery is a rename; for a bucket, the user's cache."""
    is_bucket = is_remote(destination)
    folder = Path.home() / ".cache/cube-ray/downloads" if is_bucket else Path(destination, RECORDS)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return folder


def _download(download: Download, partial: Path, progress: Progress) -> None:
    # Two versions of a file must never be joined: resume only under a hash or an ETag.
    etag_file = partial.with_suffix(".etag")
    etag = etag_file.read_text() if etag_file.exists() else ""
    done = partial.stat().st_size if partial.exists() and (etag or download.sha256) else 0
    headers = {"User-Agent": "cube-ray"}
    if done:
        headers |= {"Range": f"bytes={done}-"} | ({"If-Range": etag} if etag else {})
    request = urllib.request.Request(download.url, headers=headers)
    try:
        response = urllib.request.urlopen(request, timeout=TIMEOUT)
    except urllib.error.HTTPError as error:
        if not (done and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
            raise
        if error.headers["Content-Range"] != f"bytes */{done}":  # else it is already whole
            partial.unlink()
            _download(download, partial, progress)
        return
    with response:
        if response.headers.get_content_type() == "text/html":
            raise HTTPException("the server sent a web page instead of the file")
        done = done if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        if done and etag and response.headers.get("ETag", etag) != etag:  # If-Range was ignored
            partial.unlink()
            raise HTTPException("the file changed on the server")
        total = done + response.length if response.length is not None else None
        if shutil.disk_usage(partial.parent).free < (total or download.size) - done:
            raise OSError(f"there is too little free space in {partial.parent}")
        with partial.open("ab" if done else "wb") as out:
            etag_file.write_text(response.headers.get("ETag", ""))
            while chunk := response.read(CHUNK_BYTES):
                done += out.write(chunk)
                progress(done, total or download.size)
        if total not in (None, done):
            raise HTTPException(f"the connection closed after {done:,} of {total:,} bytes")


def _unpack(archive: Path, download: Download, destination: str) -> dict[str, int]:
    """Members are written as plain files under names checked here, so none can be a link."""
    try:
        with (
            zipfile.ZipFile(archive) as source,
            tempfile.TemporaryDirectory(dir=archive.parent) as scratch,
        ):
            members = [each for each in source.infolist() if not each.is_dir()]
            paths = {_member_path(each.filename, download): each for each in members}
            if sum(each.file_size for each in members) > LARGEST_UNPACKING * archive.stat().st_size:
                raise zipfile.BadZipFile(f"it would grow over {LARGEST_UNPACKING}-fold")
            for path, member in paths.items():
                with source.open(member) as packed, open(f"{scratch}/member", "wb") as out:
                    shutil.copyfileobj(packed, out, CHUNK_BYTES)
                _deliver(Path(out.name), f"{destination}/{path}")
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # the last: a password
        archive.unlink()
        raise WorkFailed(f"Cannot unpack {download.url}, so it was discarded: {error}.") from None
    return {path: member.file_size for path, member in paths.items()}


def _member_path(name: str, download: Download) -> str:
    steps = re.split(r"[/\\]", name)
    if {"", ".."} & set(steps) or ":" in name:
        raise zipfile.BadZipFile(f"`{name}` would land outside its folder")
    if len(steps) > 1 and steps[0] == posixpath.basename(download.path):
        steps = steps[1:]
    return posixpath.normpath(posixpath.join(download.path, *steps))


def _deliver(file: Path, location: str) -> None:
    if is_remote(location):
        filesystem(location).put_file(str(file), location)  # an object appears only when whole
        return
    # The folder may be a link to another disk, and a move across disks is a copy.
    with replacing(Path(location)) as arriving:
        shutil.move(file, arriving)
