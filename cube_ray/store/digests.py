"""Digests of input files, remembered so that an unchanged file is read only once."""

import hashlib
import io
import uuid
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from cube_ray import files
from cube_ray.files import File

LENGTH = 32  # hexadecimal digits of SHA-256


def digest_of_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:LENGTH]


def digest_of_file(location: str) -> str:
    with files.open_file(location) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:LENGTH]  # type: ignore[call-overload]


def recall(folder: str) -> dict[File, str]:
    known: dict[File, str] = {}
    for memo in files.list_files(folder):
        content = pa.BufferReader(files.read_bytes(memo.location))
        try:
            table = pq.ParquetFile(content, page_checksum_verification=True).read().to_pydict()
            described = map(File, table["location"], table["size"], table["stamp"])
            known.update(zip(described, table["digest"], strict=True))
        except (pa.ArrowException, OSError, KeyError, ValueError):
            continue  # its files are simply read again
    return known


def remember(folder: str, digests: Mapping[File, str]) -> None:
    if digests:
        rows = [vars(file) | {"digest": digest} for file, digest in digests.items()]
        sink = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(rows), sink, write_page_checksum=True)
        files.write_bytes(f"{folder}/{uuid.uuid4().hex}.parquet", sink.getvalue())
