"""S3 that fails for a while or for good, and a disk that is full."""

import itertools
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from cube_ray import buckets, files
from cube_ray.cli import main
from cube_ray.errors import StorageFailed
from cube_ray.store.layout import Store
from cube_ray.store.tables import Row, vectors_column
from tests.cluster.s3 import INTERNAL_ERROR, SECRET, SLOW_DOWN

ARRAYS = {"weights": np.arange(24, dtype=np.float32)}


def impatient(monkeypatch, **variables):
    for name, value in {"AWS_MAX_ATTEMPTS": "1", **variables}.items():
        monkeypatch.setenv(name, value)
    buckets.Buckets.clear_instance_cache()


@pytest.fixture
def stored(s3):
    store = Store(s3.bucket)
    unit, table = store.unit("decoders", "name", {}), store.table("embeddings", "name", {})
    unit.write(ARRAYS)
    table.write([Row("a.jpg", "a")], {"embedding": vectors_column(np.ones((1, 4)))}, {})
    return unit, table


def test_errors_that_pass_are_not_noticed(s3, stored):
    unit, table = stored
    errors = itertools.cycle([INTERNAL_ERROR, None, SLOW_DOWN, None])
    s3.intercept = lambda *_: next(errors)
    unit.write(ARRAYS)
    np.testing.assert_equal(unit.read()[0], ARRAYS)
    assert len(table.shards()) == 1


def test_doubles_stay_in_a_bucket_that_forbids_deleting(s3, stored):
    table, rows = stored[1], [Row("a.jpg", "a"), Row("b.jpg", "b")]
    table.write(rows, {"embedding": vectors_column(np.ones((2, 4)))}, {})
    s3.intercept = lambda method, *_: ("403", "AccessDenied") if method == "DELETE" else None
    table.remove_doubles()
    assert sorted(table.index()) == rows


def test_brackets_in_a_location_are_no_pattern(s3):
    for store in ("run[1]", "run1"):
        files.write_bytes(f"{s3.bucket}/{store}/unit", b"")
    files.remove(f"{s3.bucket}/run[1]/unit")
    assert [file.location for file in files.list_files(s3.bucket)] == [f"{s3.bucket}/run1/unit"]


def test_a_spell_without_s3_is_waited_out(s3, stored):
    s3.stop()
    threading.Timer(2, s3.start).start()
    np.testing.assert_equal(stored[0].read()[0], ARRAYS)


@pytest.mark.parametrize("trouble", ["errors", "no server"])
def test_a_lasting_failure_is_neither_absence_nor_damage(
    s3, stored, trouble, monkeypatch, tmp_path
):
    unit, table = stored
    store, before = Store(s3.bucket), files.list_files(s3.bucket)
    impatient(monkeypatch)
    s3.intercept = lambda *_: INTERNAL_ERROR
    if trouble == "no server":
        s3.stop()
    filesystem = files.filesystem(s3.bucket)
    for attempt in (
        unit.read,
        lambda: unit.read(cache=str(tmp_path)),
        lambda: unit.write(ARRAYS),
        lambda: store.has(unit),
        table.index,
        lambda: filesystem.exists(unit.location),
        lambda: filesystem.isfile(unit.location),
        lambda: files.open_file(unit.location),
        lambda: files.remove(unit.location),
    ):
        with pytest.raises(StorageFailed, match="S3 kept failing at s3://"):
            attempt()
    s3.intercept = lambda *_: None
    if trouble == "no server":
        s3.start()
    assert files.list_files(s3.bucket) == before


def test_a_command_ends_in_one_line_without_the_password(s3, monkeypatch, capsys):
    endpoint = s3.settings["AWS_ENDPOINT_URL"].replace("//", f"//user:{SECRET}@")
    s3.stop()
    impatient(monkeypatch, AWS_ENDPOINT_URL=endpoint)
    assert main(["dashboard", s3.bucket]) == 1
    failure, _ = capsys.readouterr().err.splitlines()
    assert failure.startswith(f"Failed: S3 kept failing at {s3.bucket}/store.json")
    assert SECRET not in failure


def test_a_damaged_copy_is_fetched_again_and_the_original_kept(s3, stored, tmp_path):
    unit, _ = stored
    unit.read(cache=str(tmp_path))
    (copy,) = tmp_path.glob("*.safetensors")
    copy.write_bytes(copy.read_bytes()[:-1])
    np.testing.assert_equal(unit.read(cache=str(tmp_path))[0], ARRAYS)
    s3.served.clear()
    unit.read(cache=str(tmp_path))
    assert s3.served == []


def test_a_full_disk_is_named_and_keeps_the_old_file(small_disk):
    if not small_disk:
        pytest.skip("no small disk can be mounted")
    target = small_disk.folder / "unit"
    files.write_bytes(str(target), b"old")
    small_disk.leave(8192)
    with pytest.raises(StorageFailed, match=f"The disk is full at {target}"):
        files.write_bytes(str(target), bytes(100_000))
    assert [(file.name, file.read_bytes()) for file in target.parent.iterdir()] == [
        ("unit", b"old")
    ]


def test_what_a_killed_writer_left_is_unseen_and_removed_once_it_is_old(tmp_path):
    def write(first=""):
        script = f"from cube_ray import files; {first}files.write_bytes('{tmp_path}/unit', b'x')"
        subprocess.run([sys.executable, "-c", script], check=False)

    write("import os; os.replace = lambda *_: os.kill(os.getpid(), 9); ")
    (left,) = tmp_path.iterdir()
    assert files.list_files(str(tmp_path)) == []
    write()
    assert left.exists()  # its writer might still be alive
    os.utime(left, (0, time.time() - 3600))
    write()
    assert [file.name for file in tmp_path.iterdir()] == ["unit"]
