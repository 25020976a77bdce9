"""Puts new recordings through the preprocessing that a trained decoder's own went through."""

import posixpath
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cube_ray.config.base import resolve_location
from cube_ray.data.recording import Axes, Cut, check_finite
from cube_ray.data.releases import open_release
from cube_ray.data.repetitions import perhaps_averaged, require_trials
from cube_ray.errors import InputError
from cube_ray.files import File, list_files

if TYPE_CHECKING:
    import mne
    import pandas as pd

PLAUSIBLE_SIZES = (1e-2, 1e2)  # decoders are trained on values near 1


class Trials(NamedTuple):
    signals: np.ndarray  # float32 [trials, channels, times]
    groups: Sequence[str | None]  # what each is a repetition of; None if that is unknown
    images: list[str] | None


def read_new_epochs(
    source: "str | mne.BaseEpochs",
    input_channels: Sequence[str],
    times: Sequence[float],
    sfreq: float,
    spatial: np.ndarray | None,
    average: bool,
    image_column: str = "image",
    repetitions: int | None = None,
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """float32 [rows, channels, times], and each row's image if the source names them.

    `source` is MNE epochs, their file, or a file like the authors' `test.pt`. A row is a trial,
    or with `average` an image, in order of first appearance. A trial that names no image keeps
    its own row, with "" as its image. `repetitions` limits each average to its first trials.
    """
    cut = Cut(input_channels, times, sfreq)
    limit = repetitions if average else None
    if not isinstance(source, str):
        name, (trials, groups, images) = "the recording", _from_memory(source, cut, image_column)
    elif ".fif" in posixpath.basename(source).lower():
        name, (trials, groups, images) = source, _from_fif(_find(source), cut, image_column)
    else:
        name, (trials, groups, images) = source, _from_release(_find(source), cut, limit)
    if not len(trials):
        raise InputError(f"There are no trials in {name}.")
    if average:
        members = _members(groups, limit, name)
        trials = np.stack([trials[each].mean(axis=0) for each in members])
        images = images and [images[each[0]] for each in members]
    signals = trials if spatial is None else spatial @ trials
    size = np.sqrt(np.mean(np.square(signals, dtype=np.float64)))
    if not PLAUSIBLE_SIZES[0] < size < PLAUSIBLE_SIZES[1]:
        raise InputError(
            f"After preprocessing, the values in {name} are about {size:.0e}, where the decoder "
            "expects about 1. Give them in the units and with the whitening of its training files."
        )
    return signals.astype(np.float32), tuple(images) if images else None


def _members(groups: Sequence[str | None], limit: int | None, source: str) -> list[list[int]]:
    """The trials of each average."""
    members: dict[str | int, list[int]] = {}
    for index, group in enumerate(groups):
        members.setdefault(group or index, []).append(index)
    if limit:
        counts = {group: len(each) for group, each in members.items() if isinstance(group, str)}
        require_trials(counts, limit, "test", source)
    return [each[:limit] for each in members.values()]


def _find(source: str) -> File:
    location = resolve_location(source)
    for file in list_files(location):
        if file.location == location:
            return file
    raise InputError(f"There is no file {location}.")


def _from_release(file: File, cut: Cut, limit: int | None) -> Trials:
    release = open_release(file)
    if limit and release.signals.shape[1] == 1:
        raise perhaps_averaged(file.location, "test")
    rows, trials = map(np.concatenate, zip(*release.trials(cut), strict=True))
    names = release.images()
    images = names and [names[row] for row in rows]
    return Trials(trials, images or [f"row {row}" for row in rows], images)


def _from_fif(file: File, cut: Cut, image_column: str) -> Trials:
    import pandas as pd

    from cube_ray.data.fif import open_epochs

    parts = [open_epochs(file)]
    while (following := parts[-1].continued_in) not in (None, *(p.file.name for p in parts)):
        parts.append(open_epochs(_find(f"{posixpath.dirname(file.location)}/{following}")))
    blocks = [np.empty((0, len(cut.channels), len(cut.times)), np.float32)]
    for part in parts:
        blocks += [each for _, each in part.trials(cut, wanted=np.ones(len(part.metadata), bool))]
    metadata = pd.concat([part.metadata for part in parts])
    return _label(np.concatenate(blocks), metadata, image_column)


def _from_memory(epochs: "mne.BaseEpochs", cut: Cut, image_column: str) -> Trials:
    from cube_ray.data.fif import usable_channels

    # As if they had been saved and read: bad epochs dropped, projectors applied.
    epochs = epochs.copy().load_data()
    if epochs.info["projs"]:
        epochs.apply_proj(verbose="error")
    usable = usable_channels(epochs.info)
    axes = Axes("The recording", usable, epochs.tmin, epochs.info["sfreq"], len(epochs.times))
    picks = [epochs.ch_names.index(name) for name in axes.spell(cut.channels)]
    samples = axes.samples(cut.times, cut.sfreq)
    trials = epochs.get_data(copy=False)[:, picks, samples].astype(np.float32)
    check_finite(trials, axes.source, cut.channels)
    return _label(trials, epochs.metadata, image_column)


def _label(trials: np.ndarray, metadata: "pd.DataFrame | None", image_column: str) -> Trials:
    from cube_ray.data.epochs import read_column

    cells = read_column(metadata, image_column) or read_column(metadata, "image_path")
    if cells is None:
        return Trials(trials, [None] * len(trials), None)
    return Trials(trials, cells, [cell or "" for cell in cells])
