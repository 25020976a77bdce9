import contextlib
import os
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cube_ray.data import pickles
from cube_ray.data.pickles import open_pickled
from cube_ray.data.recording import Cut
from cube_ray.data.releases import open_release
from cube_ray.errors import InputError
from cube_ray.files import list_files
from tests.data.builders import noise, refusal, save


def opened(path):
    return open_pickled(list_files(str(path))[0])


def load(path):
    pickled = opened(path)
    stored = pickled.stored("eeg", ("a", "b", "c"))
    whole = np.full(stored.shape, np.nan)
    for at, block in pickled.blocks(stored):
        whole[at] = block
    return whole


@pytest.mark.parametrize("container", ["torch", "npy", "bare"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (0, 2, 1), (1, 2, 0)])
@pytest.mark.parametrize(("dtype", "length"), [("<f2", 300), (">f8", 300), ("<i4", 2)])
def test_arrays_come_back_in_any_memory_order(
    tmp_path, monkeypatch, container, axes, dtype, length
):
    monkeypatch.setattr(pickles, "BLOCK_BYTES", 5000)
    array = (100 * noise(7, 5, length)).astype(dtype).transpose(axes)
    save(tmp_path / "a.npy", {"eeg": array}, container)
    np.testing.assert_array_equal(load(tmp_path / "a.npy"), array)


def test_numpy_1_names_and_object_arrays_are_read(tmp_path):
    fields = {"names": np.array(["a", np.str_("b")], object), "sfreq": np.float64(1000)}
    content = pickle.dumps(fields, protocol=3).replace(b"numpy._core", b"numpy.core")
    (tmp_path / "a").write_bytes(content)
    assert opened(tmp_path / "a").texts("names").tolist() == ["a", "b"]
    assert opened(tmp_path / "a").numbers("sfreq") == 1000


@pytest.mark.parametrize("container", ["torch", "npy", "bare"])
def test_code_in_a_file_is_refused_and_not_run(tmp_path, container):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    save(tmp_path / "a.npy", {"eeg": MakesAFolder()}, container)
    assert "mkdir" in refusal(opened, tmp_path / "a.npy")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("container", ["torch", "npy", "bare"])
def test_opening_leaves_the_signals_in_the_file(tmp_path, container):
    save(tmp_path / "a.npy", {"eeg": np.zeros((10, 100, 1000))}, container)
    tracemalloc.start()
    opened(tmp_path / "a.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6

    os.truncate(tmp_path / "a.npy", 4_000_000)
    assert "cut short" in refusal(opened, tmp_path / "a.npy")


def test_one_changed_byte_fails_the_checksum(tmp_path):
    save(tmp_path / "a.pt", {"eeg": np.zeros((4, 10, 100))})
    content = bytearray((tmp_path / "a.pt").read_bytes())
    content[9000] = 1
    (tmp_path / "a.pt").write_bytes(content)
    assert "a.pt is damaged: its checksum" in refusal(load, tmp_path / "a.pt")


def test_common_wrong_files_get_a_remedy(tmp_path):
    torch.save({"eeg": np.zeros(3)}, tmp_path / "default.pt")
    assert "pickle_protocol=5" in refusal(opened, tmp_path / "default.pt")
    (tmp_path / "lfs.pt").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(opened, tmp_path / "lfs.pt")
    np.save(tmp_path / "bare.npy", np.zeros(3))
    assert "bare array" in refusal(opened, tmp_path / "bare.npy")


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "a.npy"
    fields = {
        "eeg": np.ones((2, 1, 2, 3), np.float16),
        "img": np.array(["a", "b"]),
        "ch_names": ["O1", "O2"],
        "times": np.arange(3) / 250,
    }
    contents = []
    for container in ("torch", "npy", "bare"):
        save(path, fields, container)
        contents.append(path.read_bytes())
    return path, contents


@settings(max_examples=500)
@given(seed=st.integers(0, 2**32), patch=st.binary(max_size=6))
def test_any_damage_gives_arrays_or_an_input_error_in_bounded_memory(sound_files, seed, patch):
    path, contents = sound_files
    rng = np.random.default_rng(seed)
    content = bytearray(contents[rng.integers(3)])
    start = rng.integers(len(content))
    content[start : start + rng.choice([len(patch), 1, 10_000], p=[0.8, 0.15, 0.05])] = patch
    path.write_bytes(content)
    tracemalloc.start()
    with contextlib.suppress(InputError):
        release = open_release(list_files(str(path))[0])
        release.images()
        list(release.trials(Cut(["O1"], [0.0], 250)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
