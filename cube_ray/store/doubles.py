"""Two runs that share a store can each compute an image, in shards that are cut differently."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, compress

import pyarrow as pa
import pyarrow.parquet as pq

from cube_ray import files
from cube_ray.store.tables import READERS, ImageTable, Row


def remove_doubles(table: ImageTable) -> None:
    """Leave each row in one shard. A run looks rows up, but other readers would count both."""
    # A shard that has gone is another run's doing, and a damaged one is the next reader's concern.
    with suppress(OSError, pa.ArrowException, KeyError), ThreadPoolExecutor(READERS) as pool:
        shards = table.shards()
        held = dict(zip(shards, pool.map(_rows_in, shards), strict=True))
        counts = Counter(chain(*held.values()))
        for shard, rows in held.items():
            only_here = [counts[row] == 1 for row in rows]
            if not all(only_here):
                _keep(table, shard, list(compress(rows, only_here)), only_here)
                counts.subtract(row for row in rows if counts[row] > 1)


def _rows_in(shard: str) -> list[Row]:
    with files.open_file(shard, block_size=1 << 17) as file:
        names = pq.ParquetFile(file, page_checksum_verification=True).read(list(Row._fields))
    return [Row(**row) for row in names.to_pylist()]


def _keep(table: ImageTable, shard: str, rows: list[Row], chosen: list[bool]) -> None:
    content = pa.BufferReader(files.read_bytes(shard))
    whole = pq.ParquetFile(content, page_checksum_verification=True).read()
    kept = whole.filter(chosen).drop_columns(list(Row._fields))
    record = json.loads(whole.schema.metadata[b"record"])
    files.remove(shard)  # first, or another run could take the new shard for the double
    if rows:
        table.write(rows, dict(zip(kept.column_names, kept.columns, strict=True)), record)
