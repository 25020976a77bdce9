"""`channels: all`, the first few repetitions, and concepts."""

import json

import numpy as np
import pytest

from cube_ray.data import survey as survey_module
from cube_ray.data.new_epochs import read_new_epochs
from cube_ray.data.things import EEG_CHANNELS
from tests.data.builders import (
    TEST,
    TRAIN,
    look,
    make_epochs,
    noise,
    read,
    refusal,
    touch,
    write_epochs,
    write_release,
)

IMAGES = np.array([f"image_{number}.jpg" for number in range(6)])
SHOWN = IMAGES[np.random.default_rng(0).permutation([*range(6)] * 3 + [0, 5, 5])]
IS_TEST = np.isin(SHOWN, IMAGES[4:])
EARLIER = np.array([(SHOWN[:place] == image).sum() for place, image in enumerate(SHOWN)])
DATA = 1e-5 * noise(3, 3, seed=1) @ noise(len(SHOWN), 3, 40)


def epochs_of(kept=slice(None), **columns):
    split = np.where(IS_TEST, "test", "train")[kept]
    columns = {"image": SHOWN[kept], "split": split} | columns
    return make_epochs(DATA[kept], ["O1", "Oz", "O2"], **columns)


@pytest.fixture
def root(tmp_path):
    touch(tmp_path / "images", IMAGES)
    write_epochs(tmp_path, "sub-01_run-1-epo.fif", epochs_of(slice(8)))
    write_epochs(tmp_path, "sub-01_run-2-epo.fif", epochs_of(slice(8, None)))
    return tmp_path


@pytest.mark.parametrize("word", ["all", "ALL"])
def test_all_channels_are_not_just_the_papers(tmp_path, word):
    write_release(tmp_path, channels=(*EEG_CHANNELS, "stim"))
    assert len(look(tmp_path, "things-eeg2").channels) == 17
    assert look(tmp_path, "things-eeg2", channels=word).channels == EEG_CHANNELS


@pytest.mark.parametrize("whiten", [False, True])
def test_the_first_trials_give_what_a_recording_of_only_those_would(root, whiten):
    limited = read(root, train_repetitions=2, test_repetitions=1, whiten=whiten)
    short = root / "short"
    touch(short / "images", IMAGES)
    write_epochs(short, "sub-01-epo.fif", epochs_of(np.where(IS_TEST, 1, 2) > EARLIER))
    for part, expected in vars(read(short, whiten=whiten)).items():
        if part != "input_channels":
            np.testing.assert_allclose(getattr(limited, part), expected, rtol=1e-5)


def test_a_release_gives_its_first_repetitions(tmp_path):
    train, test = (each.astype(np.float32) for each in write_release(tmp_path))
    signals = read(tmp_path, test_repetitions=3)
    np.testing.assert_allclose(signals.train, train.mean(axis=1), atol=1e-6)
    np.testing.assert_allclose(signals.test, test[:, :3].mean(axis=1), atol=1e-6)
    np.testing.assert_array_equal(read(tmp_path, train_repetitions=1).train, train[:, 0])
    assert "at most 4" in refusal(look, tmp_path, test_repetitions=5)


def test_more_trials_than_some_image_has_are_refused_by_the_survey(root):
    message = refusal(look, root, test_repetitions=4)
    assert "`test_repetitions` is 4, but sub-01 has fewer trials of image_4.jpg." in message


def test_an_average_cannot_pass_for_one_trial(tmp_path):
    write_release(tmp_path, test={"eeg": noise(len(TEST), 1, 3, 250), "img": TEST})
    cohort, path = look(tmp_path, train_repetitions=1), str(tmp_path / "recordings/sub-01/test.pt")
    assert "may be an average" in refusal(look, tmp_path, test_repetitions=1)
    arguments = (path, cohort.channels, cohort.times, 250, None, True)
    assert "may be an average" in refusal(read_new_epochs, *arguments, repetitions=1)


def test_only_a_limit_changes_the_recipe_and_it_is_not_the_papers(tmp_path, monkeypatch):
    write_release(tmp_path)
    monkeypatch.setattr(survey_module, "is_whole", lambda *_: True)
    plain, limited = (look(tmp_path, window=(0, 0.004), test_repetitions=k) for k in (None, 4))
    assert json.dumps(plain.participants[0].recipe) == (
        '{"version": 1, "layout": "release", "channels": ["O1", "Oz", "O2"], '
        '"times": [0.0, 0.004], "sfreq": 250.0, "destinations": [0, 1, 2, 3, 4, 5], '
        '"train": 4, "test": 2, "scaling": "as published"}'
    )
    assert limited.participants[0].recipe != plain.participants[0].recipe
    assert (plain.as_published, limited.as_published) == (True, False)


def test_new_epochs_are_limited_as_the_test_trials_were(root):
    cohort, signals = look(root), read(root, test_repetitions=2)

    def read_new(epochs, repetitions, average=True):
        cut = (cohort.channels, cohort.times, 100)
        return read_new_epochs(epochs, *cut, signals.spatial, average, "image", repetitions)

    new, images = read_new(epochs_of(IS_TEST), 2)
    np.testing.assert_allclose(new[np.argsort(images)], signals.test, atol=1e-5)
    assert "fewer trials of image_4.jpg" in refusal(read_new, epochs_of(IS_TEST), 4)
    assert len(read_new(epochs_of(), 2, average=False)[0]) == len(SHOWN)
    assert len(read_new(epochs_of(image=[None] * len(SHOWN)), 2)[0]) == len(SHOWN)


def test_a_concept_is_the_one_given_or_in_a_things_name_or_else_the_image(root):
    assert look(root).concepts == {image: image for image in IMAGES}
    given = {image: f"kind {place // 2}" for place, image in enumerate(IMAGES)}
    write_epochs(root / "own", "sub-01-epo.fif", epochs_of(concept=[given[each] for each in SHOWN]))
    assert look(root / "own", images=str(root / "images")).concepts == given
    write_release(root / "things")
    concepts = look(root / "things").concepts
    assert [concepts[image] for image in TRAIN] == ["ant", "ant", "ice", "ice-cream_cone"]
