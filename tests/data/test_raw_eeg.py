import numpy as np
import pandas as pd
import pytest

from cube_ray.data import pickles
from cube_ray.data.raw_eeg import read_trials
from cube_ray.data.things import EEG_CHANNELS
from cube_ray.data.whitening import sum_covariances
from cube_ray.files import list_files
from tests.data.builders import look, noise, read, refusal, things_images
from tests.reference import raw_eeg as reference

CHANNELS = EEG_CHANNELS[::-1]


@pytest.fixture
def sessions(tmp_path):
    """Two sessions; images 2 and 3 are in both, with uneven repetitions and target trials."""
    things_images(tmp_path)
    files = []
    for seed, shown in enumerate(([1, 2, 3, 1, 2, 99999, 3, 1, 2, 2], [4, 3, 2, 4, 3, 3, 2])):
        folder = tmp_path / f"recordings/sub-01/ses-0{seed + 1}"
        files.append(
            (
                folder / ("raw_eeg_training.npy", "raw_eeg_train.npy")[seed],
                folder / "raw_eeg_test.npy",
            )
        )
        reference.write_raw(files[-1][0], shown, seed, CHANNELS)
        reference.write_raw(files[-1][1], [1, 2] * 20 + [99999, 1], seed + 5, CHANNELS)
    return files


def edit(path, change):
    stored = np.load(path, allow_pickle=True).item()
    stored["raw_eeg_data"] = change(stored["raw_eeg_data"])
    np.save(path, stored)


@pytest.mark.parametrize("order", ["C", "F"])
def test_it_matches_mne_and_scikit_learn(tmp_path, monkeypatch, sessions, order):
    monkeypatch.setattr(pickles, "BLOCK_BYTES", 200_000)
    edit(sessions[0][0], lambda data: np.asarray(data, order=order))
    train, test, channels = reference.preprocess(sessions)
    picks = [channels.index(name) for name in look(tmp_path, "things-eeg2").channels]
    signals = read(tmp_path, "things-eeg2")
    np.testing.assert_allclose(signals.train, train[:, picks], atol=1e-4, rtol=0)
    np.testing.assert_allclose(signals.test, test[:, picks], atol=1e-4, rtol=0)
    assert (signals.spatial.shape, signals.input_channels) == ((17, 63), CHANNELS)


def test_test_trials_do_not_shape_training_signals(tmp_path, sessions):
    before = read(tmp_path)
    reference.write_raw(sessions[0][1], [1, 2] * 20, 77, CHANNELS)
    after = read(tmp_path)
    np.testing.assert_array_equal(after.train, before.train)
    assert not np.allclose(after.test, before.test)


def test_a_pulse_at_100_ms_lands_at_100_ms(tmp_path, sessions):
    def plant(data):
        data[CHANNELS.index("Oz"), np.flatnonzero(data[-1] == 4)[0] + 100] += 0.01
        return data

    edit(sessions[1][0], plant)
    trace = read(tmp_path, channels="Oz", whiten=False).train[3, 0]
    assert look(tmp_path).times[trace.argmax()] == 0.1


def test_a_missing_session_or_image_or_a_nan_is_named(tmp_path, sessions):
    for file in sessions[1]:
        file.unlink()
    assert "no trial of ice-cream_cone_01b.jpg" in refusal(read, tmp_path)
    reference.write_raw(sessions[0][0], [1, 2, 3, 4, 5], 0, CHANNELS)
    assert "codes from 1 to 5" in refusal(read, tmp_path)
    edit(sessions[0][0], lambda data: np.where(np.arange(64)[:, None] == 1, np.nan, data))
    assert "NaN or infinite values in channel Oz" in refusal(read, tmp_path)


def test_the_real_event_sequence_gives_the_reference_trials(tmp_path, shared):
    events = pd.read_csv(shared / "data/things_eeg2/events_sub01_sub02.csv.gz")
    run = events.query("sub == 1 and ses == 1 and task == 'test'")
    path = tmp_path / "raw_eeg_test.npy"
    reference.write_raw(path, run["event_code"], 0, ["Oz"], run["sample"].to_numpy())
    expected, _ = reference.epoch(path, 20)
    codes, trials = read_trials(list_files(str(path))[0], "test", ["Oz"])
    assert np.bincount(codes).tolist() == [0] + [20] * 200
    for code, each in expected.items():
        np.testing.assert_allclose(trials[codes == code].mean(0), each.mean(0), atol=1e-10)


@pytest.mark.parametrize("shape", [(5, 40), (30, 8), (1, 20)])
def test_covariance_is_scikit_learns(shape):
    trials = noise(shape[0], shape[0], seed=1) @ noise(3, *shape) + 4
    expected = sum(reference.covariance(trial) for trial in trials)
    np.testing.assert_allclose(sum_covariances(trials), expected, rtol=1e-9)


def test_too_few_sessions_are_noted_even_if_they_cover_every_image(tmp_path, sessions):
    assert "4 sessions, but the averages here come from 2" in look(tmp_path).notes[0]


def test_the_first_trials_run_through_the_sessions_under_their_own_whitening(tmp_path, sessions):
    whole, limited = read(tmp_path), read(tmp_path, train_repetitions=2, test_repetitions=20)
    first_train, first_test, _ = reference.preprocess(sessions[:1])
    np.testing.assert_allclose(limited.test, first_test, atol=1e-4)
    np.testing.assert_allclose(limited.train[:3], first_train, atol=1e-4)
    np.testing.assert_array_equal(limited.train[3], whole.train[3])  # only the second showed it
    assert "at most 40" in refusal(look, tmp_path, test_repetitions=41)
    reference.write_raw(sessions[1][0], [2, 4, 3, 2], 1, CHANNELS)
    assert "fewer trials of ice-cream_cone_01b.jpg" in refusal(read, tmp_path, train_repetitions=2)
