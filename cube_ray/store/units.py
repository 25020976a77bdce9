"""A unit: arrays and a JSON record in one safetensors file, so it is stored whole or not at all."""

import json
import os
import posixpath
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import FileLock
from safetensors import SafetensorError, safe_open

from cube_ray import files
from cube_ray.store.damage import Damaged, discard
from cube_ray.store.keys import Inputs

Arrays = Mapping[str, np.ndarray]
LARGEST_HEADER = 100_000_000  # safetensors' own limit


@dataclass(frozen=True)
class Unit:
    name: str
    key: str
    inputs: Inputs
    location: str

    def exists(self) -> bool:
        return files.filesystem(self.location).exists(self.location)

    def write(self, arrays: Arrays, **record: Any) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        checksums = {name: zlib.crc32(array.data) for name, array in arrays.items()}
        text = json.dumps({"inputs": self.inputs, "crc32": checksums, **record})
        metadata = {"record": text, "record_crc32": str(zlib.crc32(text.encode()))}
        files.write_bytes(self.location, safetensors.numpy.save(arrays, metadata))

    def read(
        self, names: Collection[str] | None = None, cache: str | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        """The arrays and the record. A unit in a bucket is downloaded once to a `cache` folder."""
        try:
            if cache and files.is_remote(self.location):
                return _read_through(cache, self.location, names)
            return read_unit(self.location, names)
        except FileNotFoundError:
            raise Damaged(f"{self.location} has disappeared") from None
        except ValueError:
            raise discard(self.location) from None


def read_unit(location: str, names: Collection[str] | None = None) -> tuple[Arrays, dict[str, Any]]:
    """Raises ValueError if the file is not what was written."""
    try:
        if files.is_remote(location):
            content = files.read_bytes(location)
            arrays = safetensors.numpy.load(content)
            metadata = json.loads(content[8 : 8 + _header_size(content)])["__metadata__"]
        else:
            with safe_open(location, "numpy") as file:
                metadata = file.metadata() or {}
                wanted = [name for name in file.offset_keys() if names is None or name in names]
                arrays = {name: file.get_tensor(name) for name in wanted}
        record = _record(metadata)
    except (SafetensorError, KeyError) as error:
        raise ValueError(f"{location} is damaged") from error
    for name, checksum in record["crc32"].items():
        wanted_here = names is None or name in names
        if wanted_here and (name not in arrays or zlib.crc32(arrays[name].data) != checksum):
            raise ValueError(f"{location} is damaged")
    return arrays, record


def read_record(location: str) -> dict[str, Any] | None:
    """A unit's record without its arrays; None if it is unreadable."""
    with files.open_file(location, block_size=1 << 16) as file:
        header = file.read(min(_header_size(file.read(8)), LARGEST_HEADER))
    try:
        return _record(json.loads(header)["__metadata__"])
    except (ValueError, KeyError):
        return None


def _header_size(content: bytes) -> int:
    return int.from_bytes(content[:8], "little")


def _record(metadata: Mapping[str, str]) -> dict[str, Any]:
    if str(zlib.crc32(metadata["record"].encode())) != metadata["record_crc32"]:
        raise ValueError("the record does not match its checksum")
    return json.loads(metadata["record"])


def _read_through(
    cache: str, location: str, names: Collection[str] | None
) -> tuple[Arrays, dict[str, Any]]:
    copy = os.path.join(cache, posixpath.basename(location))  # the name holds the key
    with suppress(FileNotFoundError, ValueError):
        return read_unit(copy, names)
    with FileLock(copy + ".lock"):
        with suppress(FileNotFoundError, ValueError):  # another worker may have been fetching it
            return read_unit(copy, names)
        files.download(location, copy)  # a damaged copy says nothing about the original
        return read_unit(copy, names)
