"""The three containers in which this field shares pickled dicts: torch zip, npy and none."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from cube_ray.data.sizes import check_metadata
from cube_ray.data.unpickling import Span, StoredArray, Unreadable, unpickle
from cube_ray.errors import InputError
from cube_ray.files import File, open_file

BLOCK_BYTES = 32 << 20
PEEK_BYTES = 1 << 18  # read ahead this little on S3, where only headers are wanted


@dataclass(frozen=True)
class Pickled:
    """A pickled dict whose large arrays are still in the file."""

    file: File
    values: dict[Any, Any]
    payload: Span
    crc: int  # of the payload; 0 where the container records none

    def stored(self, key: str, axes: tuple[str, ...]) -> StoredArray:
        """The signals under `key`, unread."""
        array = self.values.get(key)
        is_sound = isinstance(array, StoredArray) and array.dtype.kind in "fiu"
        if not (is_sound and array and len(array.shape) == len(axes) and all(array.shape)):
            raise self._lacks(key, f"an array of numbers shaped [{', '.join(axes)}]")
        return array

    def numbers(self, key: str) -> np.ndarray:
        return self._table(key, "fiu", "numbers").astype(np.float64)

    def texts(self, key: str) -> np.ndarray:
        return self._table(key, "U", "text")

    def blocks(self, array: StoredArray) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
        """The array in file order, as (index, values). The last step verifies the checksum."""
        if not isinstance(array.content, Span):
            yield (slice(0, array.shape[0]),), self._read(array)
            self._verify(self.payload.offset, 0)
            return
        slowest = array.axes[0]
        length = array.shape[slowest]
        step_bytes = array.content.size // length
        steps = max(1, BLOCK_BYTES // step_bytes)
        with open_file(self.file.location) as stream:
            crc = self._checksum(stream, self.payload.offset, array.content.offset, 0)
            stream.seek(array.content.offset)
            for start in range(0, length, steps):
                count = min(steps, length - start)
                content = stream.read(count * step_bytes)
                if len(content) < count * step_bytes:
                    raise self._damaged("it is cut short")
                crc = zlib.crc32(content, crc) if self.crc else 0
                index = (*[slice(None)] * slowest, slice(start, start + count))
                yield index, array.arrange(content, count)
        self._verify(array.content.offset + array.content.size, crc)

    def _verify(self, start: int, crc: int) -> None:
        with open_file(self.file.location) as stream:
            crc = self._checksum(stream, start, self.payload.offset + self.payload.size, crc)
        if crc != self.crc:
            raise self._damaged("its checksum is wrong")

    def _checksum(self, stream: IO[bytes], start: int, end: int, crc: int) -> int:
        if self.crc:
            stream.seek(start)
            for position in range(start, end, BLOCK_BYTES):
                crc = zlib.crc32(stream.read(min(BLOCK_BYTES, end - position)), crc)
        return crc

    def _table(self, key: str, kinds: str, meaning: str) -> np.ndarray:
        value = self.values.get(key)
        plain = str if kinds == "U" else (int, float)
        table = None
        if isinstance(value, StoredArray) and not value.dtype.hasobject:
            check_metadata(f"`{key}` in {self.file.location}", value.size)
            table = self._read(value)
        elif isinstance(value, plain):
            table = np.array(value)
        else:
            items: Any = value.content if isinstance(value, StoredArray) else value
            if isinstance(items, list | tuple) and all(isinstance(each, plain) for each in items):
                # NumPy pads all text to the longest.
                widest = max(map(len, items), default=0) if plain is str else 2
                check_metadata(f"`{key}` in {self.file.location}", 4 * widest * len(items))
                table = np.array(items).reshape(getattr(value, "shape", -1))
        if table is None or table.dtype.kind not in kinds or not table.size:
            raise self._lacks(key, meaning)
        if kinds == "U" and np.frombuffer(table.tobytes(), f"{table.dtype.str[0]}u4").max() >> 20:
            raise self._damaged(f"`{key}` is not text")
        return table

    def _read(self, array: StoredArray) -> np.ndarray:
        if not isinstance(array.content, Span):
            return array.arrange(bytes(array.content))
        with open_file(self.file.location, block_size=PEEK_BYTES) as stream:
            stream.seek(array.content.offset)
            return array.arrange(stream.read(array.content.size))

    def _lacks(self, key: str, meaning: str) -> InputError:
        if key in self.values:
            return InputError(f"{self.file.location}: `{key}` should be {meaning}.")
        keys = ", ".join(str(each)[:40] for each in list(self.values)[:12]) or "nothing"
        return InputError(f"{self.file.location} has no `{key}` ({meaning}). It holds: {keys}.")

    def _damaged(self, reason: str) -> InputError:
        return InputError(f"{self.file.location} is damaged: {reason}. Download or copy it again.")


def open_pickled(file: File) -> Pickled:
    """Read a file's structure, whatever its name says that it is."""
    try:
        with open_file(file.location, block_size=PEEK_BYTES) as stream:
            payload, crc = _find_payload(stream, file.size)
            stream.seek(payload.offset)
            values = unpickle(stream, payload.offset + payload.size)
    except (Unreadable, OSError) as error:
        raise InputError(f"Cannot read {file.location}: {error}.") from None
    if isinstance(values, StoredArray) and isinstance(values.content, list) and not values.shape:
        values = values.content[0]  # `np.save` wraps a dict in an array
    if not isinstance(values, dict):
        raise InputError(f"{file.location} should hold a dict, as the THINGS releases do.")
    return Pickled(file, values, payload, crc)


def _find_payload(stream: IO[bytes], size: int) -> tuple[Span, int]:
    head = stream.read(128)
    if head.startswith(b"PK"):
        return _find_in_zip(stream, size)
    if head.startswith(b"version https://git-lfs"):
        raise Unreadable("it is a Git LFS pointer, not the data. Run `git lfs pull`")
    if not head.startswith(b"\x93NUMPY"):
        return Span(0, size), 0
    if b"'|O'" not in head:
        raise Unreadable("it holds one bare array, where a dict with names is expected")
    width = 2 if head[6] == 1 else 4
    start = 8 + width + int.from_bytes(head[8 : 8 + width], "little")
    return Span(start, size - start), 0


def _find_in_zip(stream: IO[bytes], size: int) -> tuple[Span, int]:
    # `ZipFile.open` cannot seek without reading, so find where the member's bytes lie.
    try:
        members = zipfile.ZipFile(stream).infolist()
        [member] = [each for each in members if each.filename.endswith("/data.pkl")]
        stream.seek(member.header_offset + 26)
        start = member.header_offset + 30 + sum(struct.unpack("<HH", stream.read(4)))
        if member.compress_type != zipfile.ZIP_STORED or start + member.file_size > size:
            raise ValueError("not as torch writes it")
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, struct.error):
        raise Unreadable(
            "it is cut short, damaged or not from `torch.save`. Download or copy it again"
        ) from None
    return Span(start, member.file_size), member.CRC
