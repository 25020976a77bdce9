"""Each node's own copy of the vectors that its trials read, as arrays mapped from disk.

The store's shards are then read once a node, and a table need not fit in memory.
"""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from cube_ray.files import replacing
from cube_ray.store.keys import key_of
from cube_ray.store.tables import ImageTable, by_digest, stream_vectors


def node_folder() -> str:
    return os.path.join(tempfile.gettempdir(), f"cube-ray-{os.getuid()}")


def mapped_vectors(table: ImageTable, digests: Sequence[str]) -> np.ndarray:
    """The table's rows for `digests`, in that order."""
    file = Path(node_folder(), "vectors", f"{key_of([table.folder, digests])}.npy")
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            _copy(table, digests, file)
        return np.load(file, mmap_mode="c")


def drop_vectors() -> None:
    """What another run has mapped stays readable to it."""
    for lock in Path(node_folder(), "vectors").glob("*.lock"):
        with FileLock(lock):
            lock.with_suffix(".npy").unlink(missing_ok=True)


def _copy(table: ImageTable, digests: Sequence[str], file: Path) -> None:
    # Written, and not mapped: a full disk is then an error, and not a crash.
    with replacing(file) as partial, partial.open("wb") as out:
        start = 0
        for places, rows in stream_vectors(by_digest(table.index()), digests):
            if not start:
                header = np.lib.format.header_data_from_array_1_0(rows)
                header["shape"] = (len(digests), *rows.shape[1:])
                np.lib.format.write_array_header_1_0(out, header)
                start = out.tell()
            jumps = np.flatnonzero(np.diff(places) != 1) + 1
            for first, run in zip([0, *jumps], np.split(rows, jumps), strict=True):
                out.seek(start + places[first] * rows[0].nbytes)
                out.write(run.data)
        out.flush()
        os.fsync(out.fileno())
