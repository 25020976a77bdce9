"""Tables with a row for each image: immutable parquet shards, found by the images' content."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cube_ray import files
from cube_ray.prefetch import prefetched
from cube_ray.store.damage import Damaged, discard
from cube_ray.store.keys import Inputs, key_of

SHARD_NAME = re.compile(r"[0-9a-f]{20}\.parquet")
READERS = 16
WHOLE_SHARD_READERS = 4  # a shard of patch grids is large


class Row(NamedTuple):
    image: str
    digest: str  # of the image file's content


@dataclass(frozen=True)
class ImageTable:
    name: str
    key: str
    inputs: Inputs = field(compare=False)
    folder: str

    def write(
        self, rows: Sequence[Row], columns: Mapping[str, pa.Array], made_on: Mapping[str, str]
    ) -> None:
        images, digests = zip(*rows, strict=True)
        record = {"inputs": self.inputs, **made_on}
        table = pa.table({"image": images, "digest": digests, **columns})
        self._write(table.replace_schema_metadata({"record": json.dumps(record)}))

    def shards(self) -> list[str]:
        found = files.list_files(self.folder)
        return [file.location for file in found if file.name.endswith(".parquet")]

    def index(self) -> dict[Row, str]:
        """The shard of every stored row. Shards that are damaged are discarded."""
        return {row: shard for shard, rows in _contents(self.shards()).items() for row in rows}

    def records(self) -> list[dict]:
        """The inputs, device and precision of each shard."""
        with ThreadPoolExecutor(READERS) as pool:
            return [record for record in pool.map(read_shard_record, self.shards()) if record]

    def drop(self, rows: Collection[Row]) -> None:
        """Remove rows by writing their shards again without them."""
        for shard, held in _contents(self._own_shards()).items():
            if any(row in rows for row in held):
                self._rewrite(shard, without=rows)

    def remove_doubles(self) -> None:
        """Two runs can each compute an image, in shards that are cut differently.

        A run looks rows up, but other readers would count both.
        """
        tried = None  # the other run may rewrite shards meanwhile, and a bucket may forbid deleting
        while (surplus := _surplus(_contents(self._own_shards()))) and surplus != tried:
            tried = surplus
            for shard, doubles in surplus.items():
                with suppress(Damaged):  # the other run has been here first
                    self._rewrite(shard, without=doubles)

    def _own_shards(self) -> list[str]:
        """Not the copies, links and merged files that a user keeps in an output folder."""
        return [s for s in self.shards() if SHARD_NAME.fullmatch(s.removeprefix(f"{self.folder}/"))]

    def _rewrite(self, shard: str, without: Collection[Row]) -> None:
        table = _read(shard)
        kept = table.filter([row not in without for row in _rows_of(table)])
        files.remove(shard)  # first: a crash may cost work, but must not double a row
        if len(kept):
            self._write(kept)

    def _write(self, table: pa.Table) -> None:
        sink = io.BytesIO()
        # Floats and PNGs do not compress.
        pq.write_table(
            table, sink, use_dictionary=False, compression=None, write_page_checksum=True
        )
        # Named by its rows, so work that is retried overwrites itself.
        files.write_bytes(f"{self.folder}/{key_of(_rows_of(table))}.parquet", sink.getvalue())


def vectors_column(vectors: np.ndarray) -> pa.Array:
    """Lists of a fixed size; for a patch grid, lists of those."""
    column = pa.array(vectors.ravel())
    for size in reversed(vectors.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def by_digest(index: Mapping[Row, str]) -> dict[str, str]:
    return {row.digest: shard for row, shard in index.items()}


def stream_vectors(
    shards: Mapping[str, str], digests: Sequence[str]
) -> Iterator[tuple[list[int], np.ndarray]]:
    """A shard at a time: places in `digests`, and their vectors. `shards` says where each is."""
    places = defaultdict(list)
    for place, digest in enumerate(digests):
        places[digest].append(place)
    for table in _select(shards, places, "embedding"):
        column, shape = table["embedding"].combine_chunks(), [len(table)]
        while pa.types.is_fixed_size_list(column.type):
            shape.append(column.type.list_size)
            column = column.flatten()
        found = [(p, row) for row, d in enumerate(table["digest"].to_pylist()) for p in places[d]]
        yield [place for place, _ in found], column.to_numpy().reshape(shape)[[r for _, r in found]]


def read_labels(shards: Mapping[str, str], digests: Iterable[str]) -> dict[str, bytes]:
    """The label maps of `digests`, as PNG."""
    tables = _select(shards, digests, "labels")
    return {row["digest"]: row["labels"] for table in tables for row in table.to_pylist()}


def read_shard_record(shard: str) -> dict | None:
    try:
        with files.open_file(shard) as file:
            return json.loads(pq.read_schema(file).metadata[b"record"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _contents(shards: Sequence[str]) -> dict[str, list[Row]]:
    with ThreadPoolExecutor(READERS) as pool:
        return dict(zip(shards, pool.map(_rows, shards), strict=True))


def _surplus(contents: Mapping[str, Sequence[Row]]) -> dict[str, set[Row]]:
    """The rows that each shard must give up. A row stays in the smallest shard that has it.

    Rewriting makes a shard smaller, so a row only ever moves up this order, and two runs cannot
    each remove the copy that the other counts on.
    """
    seen: set[Row] = set()
    surplus = {}
    for shard in sorted(contents, key=lambda shard: (len(contents[shard]), shard)):
        if doubles := seen.intersection(contents[shard]):
            surplus[shard] = doubles
        seen.update(contents[shard])
    return surplus


def _select(shards: Mapping[str, str], digests: Iterable[str], column: str) -> Iterable[pa.Table]:
    wanted = defaultdict(list)
    for digest in digests:
        if digest not in shards:
            raise Damaged(f"the store has lost the {column} of an image")
        wanted[shards[digest]].append(digest)

    def select(shard: str) -> pa.Table:
        table = _read(shard, ["digest", column])
        return table.filter(pc.is_in(table["digest"], pa.array(wanted[shard])))

    return prefetched(select, wanted, WHOLE_SHARD_READERS, WHOLE_SHARD_READERS)


def _rows(shard: str) -> list[Row]:
    columns = list(Row._fields)
    try:
        with files.open_file(shard, block_size=1 << 17) as file:
            table = _parse(file, columns)
    except Exception:  # damage, or only a failed read: reading it whole tells which
        try:
            table = _read(shard, columns)
        except Damaged:
            return []
    return _rows_of(table)


def _rows_of(table: pa.Table) -> list[Row]:
    return list(map(Row, table["image"].to_pylist(), table["digest"].to_pylist()))


def _read(shard: str, columns: list[str] | None = None) -> pa.Table:
    try:
        content = files.read_bytes(shard)
    except FileNotFoundError:
        raise Damaged(f"{shard} has disappeared") from None
    try:
        return _parse(pa.BufferReader(content), columns)
    except (pa.ArrowException, OSError, KeyError, ValueError):
        raise discard(shard) from None


def _parse(source: IO[bytes], columns: list[str] | None) -> pa.Table:
    parquet = pq.ParquetFile(source, page_checksum_verification=True)
    table = parquet.read(columns, use_threads=False)
    # Checksums cover the pages, but not the footer that names and counts them.
    if len(table) != parquet.metadata.num_rows or any(c.null_count for c in table.columns):
        raise ValueError("rows are missing")
    return table.select(columns) if columns else table
