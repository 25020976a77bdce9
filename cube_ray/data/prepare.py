"""Reads one participant's signals: selects, checks, averages repetitions and scales."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from cube_ray.data import raw_eeg
from cube_ray.data.cohort import Participant, Signals
from cube_ray.data.recipe import Recipe
from cube_ray.data.recording import Cut, Split, some
from cube_ray.data.releases import open_release
from cube_ray.data.repetitions import require_trials
from cube_ray.data.whitening import reciprocal_root, sum_covariances, whitening_across_units
from cube_ray.errors import InputError
from cube_ray.files import File

BLOCK = 128  # rows handled at once, so that no step copies all the signals
SMALLEST_STANDARD = 1e-3  # whitened values are near 1; volts are near 1e-5, tesla 1e-13
LARGEST_OFFSET = 20  # deviations


class _Averages:
    """The running mean of each image's trials, training images first."""

    def __init__(self, recipe: Recipe) -> None:
        rows = recipe["train"] + recipe["test"]
        self.counts = np.zeros(rows, np.float32)
        limits = recipe.get("repetitions", {})
        self._most = np.full(rows, limits.get("test", np.inf), np.float32)
        self._most[: recipe["train"]] = limits.get("train", np.inf)
        self._sums = np.zeros((rows, len(recipe["channels"]), len(recipe["times"])), np.float32)

    def add(self, destinations: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """Returns which trials were taken: none is, once its image has all that it may have."""
        taken = np.zeros(len(trials), bool)
        for place, (destination, trial) in enumerate(zip(destinations, trials, strict=True)):
            if self.counts[destination] < self._most[destination]:
                self._sums[destination] += trial
                self.counts[destination] += 1
                taken[place] = True
        return taken

    def finish(self) -> np.ndarray:
        self._sums /= self.counts[:, None, None]
        return self._sums


def prepare(participant: Participant) -> Signals:
    """Whatever is fitted here is fitted on training trials alone."""
    recipe = cast(Recipe, participant.recipe)
    channels, boundary = tuple(recipe["channels"]), recipe["train"]
    if recipe["layout"] == "raw":
        signals, spatial, inputs = _average_raw(participant, recipe)
        if spatial is not None:
            return Signals(signals[:boundary], signals[boundary:], spatial, inputs)
    else:
        signals, spatial = _average_epochs(participant.files, recipe)
    scale = _fit_scale(signals[:boundary], recipe, participant.files[0].location)
    spatial = scale if spatial is None else spatial
    if spatial is not None:
        for first in range(0, len(signals), BLOCK):
            signals[first : first + BLOCK] = spatial @ signals[first : first + BLOCK]
    return Signals(signals[:boundary], signals[boundary:], spatial, channels)


def _average_epochs(files: Sequence[File], recipe: Recipe) -> tuple[np.ndarray, np.ndarray | None]:
    """The averages, and the whitening that is yet to be applied to them."""
    averages = _Averages(recipe)
    covariance = np.zeros((len(recipe["channels"]),) * 2)
    for destinations, trials in _read_epochs(files, recipe):
        taken = averages.add(destinations, trials)
        if recipe["scaling"] == "whiten":
            training = trials[taken & (destinations < recipe["train"])]
            for first in range(0, len(training), BLOCK):
                covariance += sum_covariances(training[first : first + BLOCK].astype(np.float64))
    if recipe["scaling"] != "whiten":
        return averages.finish(), None
    if not covariance.any():
        raise InputError(
            f"{files[0].location} does not vary within `window`, so it cannot be whitened. Widen "
            "the window, or set `whiten: false`."
        )
    training_trials = averages.counts[: recipe["train"]].sum()
    return averages.finish(), whitening_across_units(covariance / training_trials)


def _read_epochs(files: Sequence[File], recipe: Recipe) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    cut = Cut(recipe["channels"], recipe["times"], recipe["sfreq"])
    remaining = np.array(recipe["destinations"])
    for file in files:
        if recipe["layout"] == "release":
            release = open_release(file)
            own, remaining = np.split(remaining, [release.signals.shape[0]])
            blocks = release.trials(cut)
        else:
            from cube_ray.data.fif import open_epochs  # MNE and pandas are slow to import

            part = open_epochs(file)
            own, remaining = np.split(remaining, [len(part.metadata)])
            blocks = part.trials(cut, wanted=own >= 0)
        yield from ((own[rows], trials) for rows, trials in blocks)


def _average_raw(
    participant: Participant, recipe: Recipe
) -> tuple[np.ndarray, np.ndarray | None, tuple[str, ...]]:
    """The averages, the mean of the whitenings applied to their sessions, and its inputs."""
    axes = raw_eeg.open_raw(participant.files[0]).axes
    picks = [axes.channels.index(name) for name in axes.spell(recipe["channels"])]
    samples = axes.samples(recipe["times"], recipe["sfreq"])
    everything = np.array(recipe["destinations"])
    by_code = {"train": everything[: recipe["train"]], "test": everything[recipe["train"] :]}
    averages = _Averages(recipe)
    whitenings = []
    for index, file in enumerate(participant.files):
        split: Split = "test" if index % 2 else "train"
        codes, trials = raw_eeg.read_trials(file, split, axes.channels)
        if not 1 <= codes.min() <= codes.max() <= len(by_code[split]):
            raise InputError(
                f"{file.location} has event codes from {codes.min()} to {codes.max()}, but "
                f"`images` has {len(by_code[split]):,} {split} images. Each code needs its image."
            )
        if split == "train" and recipe["scaling"] == "whiten":
            whitenings.append(raw_eeg.fit_whitening(trials)[picks])
        mixing = (whitenings[-1] if whitenings else np.eye(trials.shape[1])[picks]).astype("f4")
        for first in range(0, len(trials), BLOCK):
            block = slice(first, first + BLOCK)
            averages.add(by_code[split][codes[block] - 1], mixing @ trials[block, :, samples])
        del trials  # before the next file is read
    _check_raw_counts(participant, recipe, averages.counts)
    return averages.finish(), np.mean(whitenings, axis=0) if whitenings else None, axes.channels


def _check_raw_counts(participant: Participant, recipe: Recipe, counts: np.ndarray) -> None:
    """Raw files keep their events among the signals, so the survey could not count them."""
    trials = dict(zip(participant.train + participant.test, map(int, counts), strict=True))
    if unseen := [image for image, count in trials.items() if not count]:
        raise InputError(
            f"The sessions of {participant.name} have no trial of {some(unseen)}. "
            "Add the missing sessions, or remove images that are not THINGS-EEG2's."
        )
    for split, limit in recipe.get("repetitions", {}).items():
        images = participant.train if split == "train" else participant.test
        require_trials({image: trials[image] for image in images}, limit, split, participant.name)


def _fit_scale(train: np.ndarray, recipe: Recipe, source: str) -> np.ndarray | None:
    """The diagonal matrix that gives each channel unit variance, unless none is called for."""
    moments = np.zeros((2, train.shape[1]))
    for first in range(0, len(train), BLOCK):
        block = train[first : first + BLOCK].astype(np.float64)
        moments += block.sum(axis=(0, 2)), np.einsum("nct,nct->c", block, block)
    mean, power = moments / (train.shape[0] * train.shape[2])
    scale = reciprocal_root(power - mean**2, floor=1e-12 * power)  # 0 for a flat channel
    if not scale.any():
        raise InputError(f"The training signals in {source} are flat. Check how it was saved.")
    # UBP's script can also write these files unwhitened, in volts.
    if recipe["scaling"] == "as published" and np.sqrt(power.mean()) > SMALLEST_STANDARD:
        return None
    if len(offset := np.flatnonzero(np.abs(mean) * scale > LARGEST_OFFSET)):
        raise InputError(
            f"In {source}, a constant offset dwarfs the signal of channel "
            f"{some(recipe['channels'][i] for i in offset)}. Baseline-correct or high-pass it."
        )
    return np.diag(scale)
