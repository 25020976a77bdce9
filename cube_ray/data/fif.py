"""MNE epochs files, read a block at a time from a folder or a bucket.

`mne.read_epochs` reads an open file only by loading all of it, in float64. So this module
borrows MNE's header parser, which is private, and reads the values itself. MNE's version is
pinned, and the tests compare the result with `mne.read_epochs`.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from mne._fiff.constants import FIFF
from mne._fiff.open import _get_next_fname, fiff_open
from mne._fiff.tree import dir_tree_find
from mne.epochs import _read_one_epoch_file

from cube_ray.data.pickles import BLOCK_BYTES, PEEK_BYTES
from cube_ray.data.recording import Axes, Cut, brain_channels, check_finite
from cube_ray.data.sizes import check_metadata
from cube_ray.errors import InputError
from cube_ray.files import File, open_file

TAG_HEADER_BYTES = 16


@dataclass(frozen=True)
class EpochsFile:
    """One file on disk, which may be one part of a split recording."""

    file: File
    info: mne.Info
    axes: Axes
    metadata: pd.DataFrame  # a row for each epoch; perhaps no column
    continued_in: str | None  # the file name of the next part
    offset: int
    dtype: np.dtype
    calibration: np.ndarray  # [channels, 1]

    def trials(self, cut: Cut, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of (row numbers, float32 [trials, channels, times]) of the `wanted` rows."""
        channels, times, sfreq = cut
        picks = [self.info.ch_names.index(name) for name in self.axes.spell(channels)]
        samples = self.axes.samples(times, sfreq)
        projection = pending_projection(self.info)
        # Channels that take no part may hold NaN, which a zero weight would not remove.
        sources = picks if projection is None else np.flatnonzero(projection[picks].any(axis=0))
        shape = (len(self.info.ch_names), self.axes.length)
        epoch_bytes = shape[0] * shape[1] * self.dtype.itemsize
        step = max(1, BLOCK_BYTES // epoch_bytes)
        with open_file(self.file.location) as stream:
            stream.seek(self.offset)
            for first in range(0, len(wanted), step):
                used = wanted[first : first + step]
                block = np.frombuffer(stream.read(len(used) * epoch_bytes), self.dtype)
                block = block.reshape(len(used), *shape)[used, :, samples][:, sources]
                block = block * self.calibration[sources]
                if projection is not None:
                    block = projection[np.ix_(picks, sources)] @ block
                trials = block.astype(np.float32, order="C")
                check_finite(trials, self.file.location, channels)
                yield first + np.flatnonzero(used), trials


def open_epochs(file: File) -> EpochsFile:
    if file.name.lower().endswith(".gz"):
        raise InputError(f"{file.location} is compressed. Unpack it with gunzip.")
    try:
        with (
            open_file(file.location, block_size=PEEK_BYTES) as stream,
            mne.use_log_level("error"),
            warnings.catch_warnings(action="ignore"),
        ):
            handle, tree, _ = fiff_open(stream)
            for block in dir_tree_find(tree, FIFF.FIFFB_MNE_METADATA):
                size = sum(tag.size for tag in block["directory"])
                check_metadata(f"The metadata of {file.location}", size)
            following = _get_next_fname(handle, Path(file.name), tree)
            header = _read_one_epoch_file(handle, tree, preload=False)
    except InputError:
        raise
    except Exception as error:  # MNE raises many kinds, assertions among them
        raise InputError(
            f"Cannot read {file.location} as MNE epochs ({error}). It may be damaged or cut "
            "short: save or copy it again."
        ) from None
    info, _, tag, events, _, metadata, start, _, _, _, _, shape, calibration, _, dtype = header[:15]
    if tag.pos + TAG_HEADER_BYTES + tag.size > file.size:
        raise InputError(f"{file.location} is cut short. Save or copy it again.")
    if np.dtype(dtype).kind != "f":
        raise InputError(f"{file.location} holds complex values. Save real-valued epochs.")
    return EpochsFile(
        file=file,
        info=info,
        axes=Axes(file.location, usable_channels(info), start, info["sfreq"], shape[1]),
        metadata=pd.DataFrame(index=range(len(events))) if metadata is None else metadata,
        continued_in=following and Path(following).name,
        offset=tag.pos + TAG_HEADER_BYTES,
        dtype=np.dtype(dtype),
        calibration=calibration,
    )


def usable_channels(info: mne.Info) -> tuple[str, ...]:
    """Those that record the brain and are not marked bad."""
    kinds = dict.fromkeys(("meg", "eeg", "csd", "seeg", "ecog", "dbs", "fnirs"), True)
    picks = mne.pick_types(info, ref_meg=False, exclude="bads", **kinds)
    return brain_channels(info.ch_names[pick] for pick in picks)


def pending_projection(info: mne.Info) -> np.ndarray | None:
    """The projectors that were saved but not applied. MNE applies them as it reads."""
    if all(projector["active"] for projector in info["projs"]):
        return None
    with mne.use_log_level("error"):
        return mne.EvokedArray(np.eye(len(info.ch_names)), info.copy()).apply_proj().data
