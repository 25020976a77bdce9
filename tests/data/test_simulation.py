import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import Ridge

from cube_ray.colours import COLOURS
from cube_ray.data.prepare import prepare
from cube_ray.data.simulation import simulate_recordings
from cube_ray.data.stimuli import PAINTS, draw_stimuli
from cube_ray.data.things import concept_of
from tests.data.builders import look


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stimuli")
    draw_stimuli(str(folder), train=90, test=20)
    return folder


def simulate(root, out, **options):
    simulate_recordings(str(root / "images"), str(out), 2, channels=17, duration=0.3, **options)
    return look(root, recordings=str(out), colours=str(root / "colour_annotations"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_labels_say_what_was_drawn(root, tmp_path):
    cohort = simulate(root, tmp_path)
    train, test = cohort.participants[0].train, cohort.participants[0].test
    assert (len(train), len(test), cohort.simulated) == (90, 20, True)
    assert not set(map(concept_of, train)) & set(map(concept_of, test))
    assert (cohort.shares(train) == 1 / 3).any()
    for image in test:
        pixels = np.array(Image.open(cohort.images[image].location), float)
        for colour in np.array(COLOURS)[cohort.colours[image] >= 1 / 3]:
            assert (np.abs(pixels - PAINTS[colour]).max(axis=2) < 50).mean() > 0.01


@pytest.mark.parametrize(
    ("snr", "samples", "is_decodable"),
    [(1, slice(25, None), True), (1, slice(25), False), (0, slice(25, None), False)],
)
def test_the_signal_carries_across_participants_from_its_onset(
    root, tmp_path, snr, samples, is_decodable
):
    cohort = simulate(root, tmp_path, snr=snr, onset=0.1)
    first, second = map(prepare, cohort.participants)
    train, test = (
        np.array([np.ravel(Image.open(cohort.images[name].location).reduce(128)) for name in names])
        for names in (cohort.participants[0].train, cohort.participants[0].test)
    )
    model = Ridge(1).fit(first.train[..., samples].reshape(90, -1), train)
    decoded = model.predict(second.test[..., samples].reshape(20, -1))
    accuracy = np.mean(np.linalg.norm(decoded[:, None] - test, axis=2).argmin(1) == np.arange(20))
    assert accuracy > 0.7 if is_decodable else accuracy < 0.25


def test_the_same_seed_gives_the_same_bytes_in_the_authors_container(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        draw_stimuli(str(tmp_path / name), 3, 2, seed)
        simulate_recordings(str(tmp_path / name / "images"), str(tmp_path / name), 1, seed=seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")
    stored = torch.load(tmp_path / "a/sub-01/train.pt", weights_only=False)
    assert (stored["eeg"].shape, stored["eeg"].dtype) == ((3, 4, 63, 250), np.float16)
    assert (len(stored["times"]), stored["times"][0]) == (300, -0.2)
