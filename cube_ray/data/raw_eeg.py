"""Raw THINGS-EEG2 sessions, preprocessed as in the paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from cube_ray.data.image_folder import ImageFolder
from cube_ray.data.pickles import Pickled, open_pickled
from cube_ray.data.recording import Axes, Recording, Row, Split, brain_channels, check_finite
from cube_ray.data.unpickling import StoredArray
from cube_ray.data.whitening import inverse_square_root, sum_covariances
from cube_ray.errors import InputError
from cube_ray.files import File

RAW_SFREQ = 1000
BEFORE, AFTER = 200, 1000  # raw samples around an onset
SFREQ = 250
SAMPLES = 250  # kept after resampling: 0 to 0.996 s
TARGET = 99999  # the event code of the trials that asked for a key press
REPETITIONS: dict[Split, int] = {"train": 2, "test": 20}  # of an image, in one session
SESSIONS = 4  # each shows half of the training images, so two can cover them all
REPETITION_SEED = 20200220
BATCH = 32  # trials; their raw windows stay in the processor's cache


@dataclass(frozen=True)
class RawFile:
    pickled: Pickled
    signals: StoredArray  # [channels, samples]
    stored_channels: list[str]
    axes: Axes  # of the epochs that will be cut from it


def open_raw(file: File) -> RawFile:
    pickled = open_pickled(file)
    signals = pickled.stored("raw_eeg_data", ("channels", "samples"))
    names = pickled.texts("ch_names").ravel().tolist()
    if len(names) != signals.shape[0] or "stim" not in names:
        raise InputError(
            f"{file.location}: `ch_names` should name all {signals.shape[0]} rows, with the "
            "events in one called `stim`."
        )
    if pickled.numbers("sfreq").ravel().tolist() != [RAW_SFREQ]:
        raise InputError(
            f"{file.location} is not sampled at {RAW_SFREQ} Hz, as raw THINGS-EEG2 is. "
            "Save other recordings as MNE epochs."
        )
    axes = Axes(file.location, brain_channels(names), 0.0, SFREQ, SAMPLES)
    return RawFile(pickled, signals, names, axes)


def describe_raw(files: Sequence[File], folder: ImageFolder | None) -> Recording:
    """`files` are each session's training file, then its test file. A row is an event code."""
    raws = [open_raw(file) for file in files]
    for raw in raws:
        # Whitening mixes all channels, so every file needs every one.
        raw.axes.spell(raws[0].axes.channels)
        raws[0].axes.spell(raw.axes.channels)
    rows = (
        [Row(name, each) for each in REPETITIONS for name in folder.of_split(each)]
        if folder
        else []
    )
    sessions = len(files) // 2
    note = f"THINGS-EEG2 has {SESSIONS} sessions, but the averages here come from {sessions}."
    return Recording(
        files=tuple(files),
        axes=tuple(raw.axes for raw in raws),
        rows=tuple(rows),
        working_memory=max(file.size for file in files) * 5 // 4,  # in float32, and its trials
        repetitions={
            "train": sessions * REPETITIONS["train"] // 2,
            "test": sessions * REPETITIONS["test"],
        },
        notes=(note,) if sessions != SESSIONS else (),
    )


def read_trials(file: File, split: Split, channels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The chosen trials' event codes, and their float32 [trials, channels, 250] in volts."""
    raw = open_raw(file)
    signal, stim = _read_continuous(raw, channels)
    onsets, codes = _choose_trials(stim, REPETITIONS[split], file.location)
    operator = _epoch_operator()
    trials = np.empty((len(onsets), len(channels), SAMPLES), np.float32)
    windows = np.empty((BATCH, len(channels), len(operator)), np.float32)
    for first in range(0, len(onsets), BATCH):
        batch = onsets[first : first + BATCH]
        for window, onset in zip(windows, batch, strict=False):
            window[:] = signal[:, onset - BEFORE : onset + AFTER + 1]
        out = trials[first : first + BATCH]
        flat = windows[: len(batch)].reshape(-1, len(operator))
        with np.errstate(invalid="ignore"):
            np.matmul(flat, operator, out=out.reshape(-1, SAMPLES))
        check_finite(out, file.location, channels)
    return codes, trials


def fit_whitening(training_trials: np.ndarray) -> np.ndarray:
    starts = range(0, len(training_trials), BATCH)
    total = np.sum([sum_covariances(training_trials[at : at + BATCH]) for at in starts], axis=0)
    return inverse_square_root(total / len(training_trials))


def _read_continuous(raw: RawFile, channels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """float32 [channels, samples], and the event channel."""
    picks = [raw.stored_channels.index(name) for name in [*raw.axes.spell(channels), "stim"]]
    place = {stored: row for row, stored in enumerate(picks)}
    signal = np.empty((len(picks), raw.signals.shape[1]), np.float32)
    # Baseline correction removes any constant, so take one out before it costs float32 digits.
    offsets = {picks[-1]: 0.0}
    for at, block in raw.pickled.blocks(raw.signals):
        for stored, values in enumerate(block, start=at[0].start or 0):
            if stored in place:
                offset = offsets.setdefault(stored, float(np.nan_to_num(values[:1000].mean())))
                np.subtract(values, offset, out=signal[place[stored]][at[1:]], casting="unsafe")
    return signal[:-1], signal[-1]


def _choose_trials(stim: np.ndarray, most: int, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Onsets and codes of at most `most` trials for each image, in the order of time."""
    onsets = np.flatnonzero(stim[1:] > stim[:-1]) + 1
    onsets = onsets[(stim[onsets] != TARGET) & (onsets >= BEFORE) & (onsets + AFTER < len(stim))]
    if not len(onsets):
        raise InputError(f"{source} has no image events in its `stim` channel.")
    codes = stim[onsets].astype(np.int64)
    by_code = np.argsort(codes, kind="stable")
    repeats = np.split(by_code, np.flatnonzero(np.diff(codes[by_code])) + 1)
    chosen = np.sort(np.concatenate([each[_shuffled(len(each))[:most]] for each in repeats]))
    return onsets[chosen], codes[chosen]


@cache
def _shuffled(count: int) -> np.ndarray:
    """The order that `sklearn.utils.shuffle` gives under the authors' seed."""
    return np.random.RandomState(REPETITION_SEED).permutation(count)


@cache
def _epoch_operator() -> np.ndarray:
    """Baseline correction, resampling and cropping as one matrix, [1201, 250].

    All three are linear, so what MNE does to each unit impulse is all that it does.
    """
    import mne

    impulses = np.eye(BEFORE + AFTER + 1)
    impulses -= impulses[:, : BEFORE + 1].mean(axis=1, keepdims=True)
    # These are the arguments that `Epochs.resample` passes on.
    resampled = mne.filter.resample(
        impulses, SFREQ, RAW_SFREQ, npad="auto", pad="edge", verbose="error"
    )
    return np.ascontiguousarray(resampled[:, -SAMPLES:], dtype=np.float32)
