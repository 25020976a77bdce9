"""The preprocessed THINGS releases: a pickled dict of [images, repetitions, channels, times]."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cube_ray.data.image_folder import ImageFolder
from cube_ray.data.pickles import BLOCK_BYTES, Pickled, open_pickled
from cube_ray.data.recording import Axes, Cut, Recording, Row, Split, brain_channels, check_finite
from cube_ray.data.things import EEG_TRAINING_IMAGES, in_event_order
from cube_ray.data.unpickling import StoredArray
from cube_ray.errors import InputError
from cube_ray.files import File

AXES = ("images", "repetitions", "channels", "times")
MEG_TIMES = np.arange(201) / 200  # UBP's MEG files record neither times nor channels


@dataclass(frozen=True)
class Release:
    """One file, with its signals unread."""

    pickled: Pickled
    signals: StoredArray
    stored_channels: list[str]
    axes: Axes

    def images(self) -> list[str] | None:
        """The image in each row, if the file says."""
        if "img" not in self.pickled.values:
            return None
        names = np.atleast_1d(self.pickled.texts("img"))
        names = names.reshape(len(names), -1)
        if len(names) != self.signals.shape[0] or (names != names[:, :1]).any():
            raise InputError(
                f"{self.axes.source}: `img` should name one image for each of the "
                f"{self.signals.shape[0]:,} rows of signals."
            )
        return names[:, 0].tolist()

    def trials(self, cut: Cut) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of (each trial's row, float32 [trials, channels, times])."""
        channels, times, sfreq = cut
        picks = [self.stored_channels.index(name) for name in self.axes.spell(channels)]
        samples = self.axes.samples(times, sfreq)
        for first, block in self._blocks_of_rows():
            trials = block[..., samples][:, :, picks].astype(np.float32, order="C")
            trials = trials.reshape(-1, len(channels), len(times))
            check_finite(trials, self.axes.source, channels)
            yield first + np.arange(len(block)).repeat(block.shape[1]), trials

    def working_memory(self) -> int:
        whole = self.signals.size
        return min(whole, BLOCK_BYTES) * 24 + (whole if self.signals.axes[0] else 0)

    def _blocks_of_rows(self) -> Iterator[tuple[int, np.ndarray]]:
        if self.signals.axes[0] == 0:
            yield from ((at[0].start, block) for at, block in self.pickled.blocks(self.signals))
            return
        # In Fortran order, every row is spread over the whole file.
        whole = np.empty(self.signals.shape, self.signals.dtype)
        for at, block in self.pickled.blocks(self.signals):
            whole[at] = block
        step = max(1, BLOCK_BYTES // whole[0].nbytes)
        yield from ((first, whole[first : first + step]) for first in range(0, len(whole), step))


def open_release(file: File) -> Release:
    pickled = open_pickled(file)
    key = "preprocessed_eeg_data" if "preprocessed_eeg_data" in pickled.values else "eeg"
    signals = pickled.stored(key, AXES)
    channels = _channels(pickled, signals.shape[2])
    start, sfreq = _time_axis(pickled, signals.shape[3])
    axes = Axes(file.location, brain_channels(channels), start, sfreq, signals.shape[3])
    return Release(pickled, signals, channels, axes)


def describe_release(train_file: File, test_file: File, folder: ImageFolder | None) -> Recording:
    train, test = open_release(train_file), open_release(test_file)
    simulated = any(each.pickled.values.get("simulated") is True for each in (train, test))
    is_whole_eeg = train.signals.shape[0] == EEG_TRAINING_IMAGES
    rows: list[Row] = []
    notes = []
    releases: dict[Split, Release] = {"train": train, "test": test}
    for split, release in releases.items():
        images = release.images() or _number_images(release, split, folder)
        # CUBE's script wrote sorted file names beside signals that are in event order.
        if is_whole_eeg and images == sorted(images) and not any("/" in name for name in images):
            by_event = in_event_order(images)
            if moved := sum(map(str.__ne__, images, by_event)):
                notes.append(
                    f"{moved} rows of {release.pickled.file.name} carry another image's name, "
                    "as CUBE's script writes them; their images were taken from the row number."
                )
            images = by_event
        rows += [Row(image, split) for image in images]
    return Recording(
        files=(train_file, test_file),
        axes=(train.axes, test.axes),
        rows=tuple(rows),
        working_memory=max(train.working_memory(), test.working_memory()),
        standardised=True,
        simulated=simulated,
        repetitions={split: release.signals.shape[1] for split, release in releases.items()},
        may_be_averaged=True,
        notes=(*notes, *_whitening_note(train)),
    )


def _whitening_note(train: Release) -> list[str]:
    if "preprocessed_eeg_data" in train.pickled.values and train.axes.sfreq == 100:
        return ["This is the official 100 Hz release, whose whitening also used test trials."]
    return []


def _number_images(release: Release, split: Split, folder: ImageFolder | None) -> list[str]:
    if folder is None:  # already reported
        return []
    images, rows = folder.of_split(split), release.signals.shape[0]
    if len(images) != rows:
        raise InputError(
            f"{release.axes.source} has {rows:,} rows, but {folder.location} has {len(images):,} "
            f"{split} images. The file names no images, so each row needs exactly one, in order."
        )
    return images


def _channels(pickled: Pickled, count: int) -> list[str]:
    if "ch_names" not in pickled.values:
        if "times" in pickled.values or count == 64:  # one of them might be `stim`
            raise InputError(f"{pickled.file.location} has no `ch_names`. Add the channels' names.")
        return [f"MEG{number:03}" for number in range(1, count + 1)]
    names = pickled.texts("ch_names").ravel().tolist()
    if len(names) != count:
        raise InputError(
            f"{pickled.file.location} has {count} channels but {len(names)} names in `ch_names`. "
            f"The signals should be shaped [{', '.join(AXES)}]."
        )
    return names


def _time_axis(pickled: Pickled, count: int) -> tuple[float, float]:
    """The time of the first sample, and the sampling rate."""
    is_meg = not {"times", "ch_names"} & pickled.values.keys() and count == len(MEG_TIMES)
    listed = MEG_TIMES if is_meg else pickled.numbers("times").ravel()
    # The 250 Hz releases dropped the baseline from the signals, but not from `times`.
    times = listed[-count:]
    if len(times) == count > 1 and np.isfinite(times).all() and np.abs(times).max() < 60:
        step = (times[-1] - times[0]) / (count - 1)
        is_even = step > 1e-6 and np.allclose(np.diff(times), step, rtol=0.01, atol=0)
        if is_even and (len(listed) == count or abs(times[0]) < step / 100):
            return round(float(times[0]), 7) + 0.0, round(float(1 / step), 4)
    raise InputError(
        f"{pickled.file.location} has {count} samples, and its {len(listed)} `times` do not say "
        "when they were taken. Give one time for each, evenly spaced, in seconds."
    )
