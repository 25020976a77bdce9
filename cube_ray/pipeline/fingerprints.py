"""Short digests by which two machines can tell whether they see the same code and files."""

import hashlib
import posixpath
from collections.abc import Sequence
from pathlib import Path

import cube_ray
from cube_ray import files

SAMPLED_FILES, SAMPLED_BYTES = 16, 1 << 16


def of_code() -> str:
    sources = sorted(Path(cube_ray.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def of_files(location: str, leave_out: Sequence[str] = ()) -> str | None:
    """Every file's name and size, and the middle of a few. None if there are no files.

    Copies agree, so each node may have its own.
    """
    found = [
        file
        for file in files.list_files(location)
        if "/." not in file.location.removeprefix(location)
        and not file.location.startswith(tuple(posixpath.join(each, "") for each in leave_out))
    ]
    if not found:
        return None
    digest = hashlib.sha256(repr([(file.location, file.size) for file in found]).encode())
    for file in found[:: -(-len(found) // SAMPLED_FILES)]:
        with files.open_file(file.location, block_size=SAMPLED_BYTES) as content:
            content.seek(file.size // 2)
            digest.update(content.read(SAMPLED_BYTES))
    return digest.hexdigest()
