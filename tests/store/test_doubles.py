import shutil
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from hypothesis import example, given
from hypothesis import strategies as st

from cube_ray import files
from cube_ray.store.layout import Store
from cube_ray.store.tables import ImageTable, Row, vectors_column

SHARDS = st.lists(st.sets(st.integers(0, 5), min_size=1), min_size=1, max_size=5)
RECORD = {"inputs": {"a": 1}, "device": "CPU"}


def row(number):
    return Row(f"{number}.jpg", f"digest{number}")


def table_of(shards, folder):
    table = Store(str(folder)).table("embeddings", "name", {"a": 1})
    for numbers in map(sorted, shards):
        vectors = vectors_column(np.array([[n, n] for n in numbers], np.float32))
        table.write(list(map(row, numbers)), {"embedding": vectors}, {"device": "CPU"})
    return table


def assert_has_each_once(table, numbers):
    left = pd.read_parquet(table.folder)
    found = sorted((each.image, *each.embedding) for each in left.itertuples())
    assert found == [(f"{n}.jpg", n, n) for n in sorted(numbers)]
    assert all(record == RECORD for record in table.records())


def remove_doubles_twice_at_once(table, step):
    """The second run does all of its work just before the first's change number `step`."""
    changes = count()

    def interrupted(change):
        def run(*arguments):
            if next(changes) == step:
                table.remove_doubles()
            change(*arguments)

        return run

    with patch.multiple(
        files, remove=interrupted(files.remove), write_bytes=interrupted(files.write_bytes)
    ):
        table.remove_doubles()


@given(SHARDS)
def test_every_row_is_left_once_however_shards_overlap(tmp_path_factory, shards):
    table = table_of(shards, tmp_path_factory.mktemp("store"))
    table.remove_doubles()
    assert_has_each_once(table, set().union(*shards))


@given(SHARDS, st.integers(0, 5))
@example([{0, 1}, {0}, {1}], 0)
def test_two_runs_that_remove_doubles_leave_every_row_once(tmp_path_factory, shards, step):
    table = table_of(shards, tmp_path_factory.mktemp("store"))
    remove_doubles_twice_at_once(table, step)
    assert_has_each_once(table, set().union(*shards))


def test_a_doubled_row_is_dropped_from_every_shard(tmp_path):
    table = table_of([{0, 1}, {1, 2}], tmp_path)
    table.drop({row(1)})
    assert_has_each_once(table, {0, 2})


def test_a_shard_that_another_run_has_just_removed_has_no_record(tmp_path):
    table = table_of([{0}, {1}], tmp_path)
    listed = table.shards()
    files.remove(listed[0])
    with patch.object(ImageTable, "shards", return_value=listed):
        assert table.records() == [RECORD]


def test_what_a_user_keeps_beside_the_shards_is_left_alone(tmp_path):
    table = table_of([{0, 1}, {2}], tmp_path)
    folder = Path(table.folder)
    pq.write_table(pq.read_table(folder), tmp_path / "all.parquet")
    shutil.copytree(folder, folder / ".backup")
    (tmp_path / "all.parquet").rename(folder / "all.parquet")
    (folder / "latest").symlink_to(folder / ".backup")
    pd.DataFrame({"note": [1]}).to_parquet(folder / "notes.parquet")
    before = files.list_files(table.folder)
    table.remove_doubles()
    assert files.list_files(table.folder) == before
