import json
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from cube_ray import files
from cube_ray.errors import InputError
from cube_ray.store.damage import Damaged
from cube_ray.store.layout import Store
from cube_ray.store.node_cache import mapped_vectors
from cube_ray.store.tables import Row, by_digest, stream_vectors, vectors_column

ARRAYS = {"weights": np.arange(24, dtype=np.float32).reshape(4, 6), "scale": np.array(2.5)}
VECTORS = np.random.default_rng(0).normal(size=(6, 40)).astype(np.float32)
ROWS = [Row(f"{number}.jpg", f"digest{number}") for number in range(6)]


def read_vectors(shards, digests):
    found = {
        p: row for part in stream_vectors(shards, digests) for p, row in zip(*part, strict=True)
    }
    return np.stack([found[place] for place in range(len(digests))])


@pytest.fixture(params=["folder", "bucket"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "folder" else request.getfixturevalue("bucket")


def filled_table(root):
    table = Store(root).table("embeddings", "RN50_plain", {"view": "plain"})
    for part in (slice(4, 6), slice(0, 4)):
        table.write(ROWS[part], {"embedding": vectors_column(VECTORS[part])}, {})
    return table


def test_a_unit_is_found_by_its_inputs_whatever_its_name(root):
    unit = Store(root).unit("decoders", "first", {"epochs": 3})
    assert not Store(root).has(unit)
    unit.write(ARRAYS, losses=[1.0])

    store = Store(root)
    renamed = store.unit("decoders", "second", {"epochs": 3})
    changed = store.unit("decoders", "first", {"epochs": 4})
    assert store.has(renamed)
    np.testing.assert_equal(renamed.read()[0], ARRAYS)
    assert renamed.read()[1]["losses"] == [1.0]
    assert not store.has(changed)
    assert store.why_missing(changed) == "epochs: 3 -> 4"


def test_vectors_follow_their_digests_and_a_retry_doubles_no_row(root):
    filled_table(root)
    index = filled_table(root).index()
    assert sorted(index) == ROWS
    assert len(set(index.values())) == 2
    found = read_vectors(by_digest(index), ["digest5", "digest0", "digest5", "digest3"])
    assert np.array_equal(found, VECTORS[[5, 0, 5, 3]])


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12))
def test_a_nodes_copy_has_the_rows_asked_for_in_any_order(tmp_path_factory, numbers):
    folder = str(tmp_path_factory.mktemp("node"))
    with patch("tempfile.tempdir", folder):
        found = mapped_vectors(filled_table(folder), [ROWS[number].digest for number in numbers])
    assert np.array_equal(found, VECTORS[numbers])


def test_dropping_a_row_keeps_its_neighbours(root):
    table = filled_table(root)
    table.drop({ROWS[1]})
    assert sorted(table.index()) == [ROWS[0], *ROWS[2:]]
    assert np.array_equal(read_vectors(by_digest(table.index()), ["digest2"]), VECTORS[2:3])


def test_files_open_without_this_package(tmp_path):
    unit = Store(str(tmp_path)).unit("decoders", "name", {})
    unit.write(ARRAYS)
    np.testing.assert_equal(load_file(unit.location), ARRAYS)
    table = pq.read_table(filled_table(str(tmp_path)).folder).sort_by("image")
    assert table["embedding"].to_pylist() == VECTORS.tolist()


def damage(location, place, truncate):
    content = bytearray(files.read_bytes(location))
    content[int(place * len(content))] ^= 0x10
    files.write_bytes(location, content[: int(place * len(content))] if truncate else content)


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_unit_is_never_read_wrongly(tmp_path_factory, place, truncate):
    root = str(tmp_path_factory.mktemp("store"))
    unit = Store(root).unit("decoders", "name", {"epochs": 3})
    unit.write(ARRAYS)
    damage(unit.location, place, truncate)
    try:
        np.testing.assert_equal(unit.read()[0], ARRAYS)
    except Damaged:
        assert not Store(root).has(unit)


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_shard_is_never_read_wrongly(tmp_path_factory, place, truncate):
    table = filled_table(str(tmp_path_factory.mktemp("store")))
    shards = by_digest(table.index())
    damage(shards["digest0"], place, truncate)
    try:
        assert np.array_equal(read_vectors(shards, [row.digest for row in ROWS]), VECTORS)
    except Damaged:
        assert sorted(table.index()) == ROWS[4:]


def test_a_failed_read_is_not_taken_for_damage(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("the disk is away")

    table = filled_table(str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr("fsspec.implementations.local.LocalFileOpener.read", fail)
        with pytest.raises(OSError, match="the disk is away"):
            table.index()
    assert sorted(table.index()) == ROWS


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "store.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        Store(str(tmp_path))


def test_a_missing_bucket_is_named(bucket):
    with pytest.raises(InputError, match="no-such-bucket"):
        Store("s3://no-such-bucket/store")
