"""The paper's preprocessing of one raw session, in plain MNE and scikit-learn."""

import mne
import numpy as np
import scipy.linalg
from sklearn.covariance import ledoit_wolf
from sklearn.preprocessing import StandardScaler
from sklearn.utils import shuffle


def epoch(path, repetitions):
    """{event code: [repetitions, channels, 250]}, and the channels."""
    stored = np.load(path, allow_pickle=True).item()
    with mne.use_log_level("error"):
        info = mne.create_info(stored["ch_names"], stored["sfreq"], stored["ch_types"])
        raw = mne.io.RawArray(stored["raw_eeg_data"], info)
        events = mne.find_events(raw, stim_channel="stim")
        events = events[events[:, 2] != 99999]
        epochs = mne.Epochs(
            raw, events, tmin=-0.2, tmax=1.0, baseline=(None, 0), picks="eeg", preload=True
        )
        data = epochs.resample(250).get_data(copy=False)[:, :, -250:]
    codes = epochs.events[:, 2]
    trials = {}
    for code in np.unique(codes):
        shown = np.flatnonzero(codes == code)
        trials[int(code)] = data[shuffle(shown, random_state=20200220, n_samples=repetitions)]
    return trials, epochs.ch_names


def covariance(trial):
    scaler = StandardScaler()
    shrunk, _ = ledoit_wolf(scaler.fit_transform(trial.T))
    return shrunk * np.outer(scaler.scale_, scaler.scale_)


def preprocess(sessions):
    """From each session's (training file, test file) to averages in event order, and channels."""
    whitened = {"train": {}, "test": {}}
    for train_file, test_file in sessions:
        (train, channels), (test, _) = epoch(train_file, 2), epoch(test_file, 20)
        noise = np.mean([covariance(trial) for each in train.values() for trial in each], axis=0)
        whitening = scipy.linalg.fractional_matrix_power(noise, -0.5).real
        for split, trials in (("train", train), ("test", test)):
            for code, each in trials.items():
                whitened[split].setdefault(code, []).extend(whitening @ each)
    train, test = (
        np.array([np.mean(split[code], axis=0) for code in sorted(split)])
        for split in whitened.values()
    )
    return train, test, channels


def write_raw(path, codes, seed, channels, onsets=None):
    """A file as THINGS-EEG2's: correlated noise in volts with offsets, and one-sample events."""
    rng = np.random.default_rng(seed)
    if onsets is None:
        onsets = 500 + np.cumsum(rng.integers(195, 206, len(codes)))
    data = np.zeros((len(channels) + 1, onsets[-1] + 1500))
    mixing = np.eye(len(channels)) + 0.3 * rng.standard_normal((len(channels),) * 2)
    offsets = rng.normal(0, 1e-3, (len(channels), 1))
    for start in range(0, data.shape[1], 50_000):
        part = data[:-1, start : start + 50_000]
        part[:] = 1e-5 * mixing @ rng.standard_normal(part.shape, np.float32) + offsets
    data[-1, onsets] = codes
    stored = {
        "raw_eeg_data": data,
        "ch_names": [*channels, "stim"],
        "ch_types": ["eeg"] * len(channels) + ["stim"],
        "sfreq": 1000,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, stored)
