"""Small data sets in the real containers, written by the real libraries."""

import pickle

import mne
import numpy as np
import pandas as pd
import pytest
import torch

from cube_ray.config import Dataset
from cube_ray.data.prepare import prepare
from cube_ray.data.survey import survey
from cube_ray.errors import InputError

TRAIN = ["ant_01b.jpg", "ant_02s.jpg", "ice_01b.jpg", "ice-cream_cone_01b.jpg"]  # event order
TEST = ["bus_05s.jpg", "wok_12s.jpg"]
ODD_TIMES = np.arange(-50, 250) / 250


def touch(folder, paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()


def things_images(root, train=TRAIN, test=TEST):
    touch(root / "images/training_images", train)
    touch(root / "images/test_images", test)


def save(path, fields, container="torch"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if container == "torch":
        torch.save(fields, path, pickle_protocol=5)
    elif container == "npy":
        np.save(path, fields)
    else:
        path.write_bytes(pickle.dumps(fields, protocol=4))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def write_release(root, participant="sub-01", channels=("O1", "Oz", "O2"), **changes):
    """The authors' train.pt and test.pt. Returns the signals in each."""
    written = []
    for seed, (split, images) in enumerate((("train", TRAIN), ("test", TEST))):
        fields = {
            "eeg": noise(len(images), 4, len(channels), 250, seed=seed).astype(np.float16),
            "img": np.tile(np.array(images)[:, None], (1, 4)),
            "ch_names": list(channels),
            "times": ODD_TIMES,
        } | changes.get(split, {})
        save(root / "recordings" / participant / f"{split}.pt", fields)
        written.append(fields["eeg"])
    things_images(root)
    return written


def make_epochs(data, channels, kinds="eeg", sfreq=100, tmin=0.0, **metadata):
    info = mne.create_info(list(channels), sfreq, kinds)
    table = pd.DataFrame(metadata) if metadata else None
    return mne.EpochsArray(data, info, tmin=tmin, metadata=table, verbose="error")


def write_epochs(root, name, epochs, **options):
    path = root / "recordings" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    epochs.save(path, overwrite=True, verbose="error", **options)
    return path


def look(root, name="own", **settings):
    places = {"recordings": str(root / "recordings"), "images": str(root / "images")}
    return survey(name, Dataset(**places | settings))


def read(root, name="own", **settings):
    return prepare(look(root, name, **settings).participants[0])


def refusal(function, *arguments, **options):
    with pytest.raises(InputError) as caught:
        function(*arguments, **options)
    return str(caught.value)
