"""What every reader returns, so that nothing downstream knows the source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cube_ray.colours import COLOURS
from cube_ray.files import File


@dataclass(frozen=True)
class Participant:
    """One person's recordings, described but not yet read."""

    name: str
    files: tuple[File, ...]
    # With the content of `files`, all that determines the signals. JSON, and free of paths.
    recipe: Mapping[str, Any]
    train: tuple[str, ...]  # the image behind each row of the training signals
    test: tuple[str, ...]
    memory: int  # bytes needed to prepare the signals


@dataclass(frozen=True)
class Cohort:
    """A data set that passed its checks. All participants share the channels and the time axis."""

    participants: tuple[Participant, ...]
    channels: tuple[str, ...]
    times: tuple[float, ...]  # seconds from stimulus onset
    sfreq: float
    images: Mapping[str, File]  # those that the participants saw, by name
    concepts: Mapping[str, str]  # of each of those images
    colours: Mapping[str, np.ndarray]  # 13 float64 shares, for those images that have a label
    colour_ceiling: float | None  # raters' leave-one-out F-score on the test images, if known
    simulated: bool
    as_published: bool  # the real, whole THINGS data set, with the paper's channels and window
    notes: tuple[str, ...]  # what was dropped or assumed, for the plan and the report

    def shares(self, images: tuple[str, ...]) -> np.ndarray:
        """Colour labels [images, 13]; NaN in the rows of images that have none."""
        unlabelled = np.full(len(COLOURS), np.nan)
        return np.array([self.colours.get(image, unlabelled) for image in images])


@dataclass(frozen=True)
class Signals:
    """A participant's responses, repetitions averaged: float32 [images, channels, times]."""

    train: np.ndarray
    test: np.ndarray
    # What was fitted on the training trials and applied to both: whitening or scaling, as
    # float64 [channels, input channels]. None if the values are as they were in the files.
    spatial: np.ndarray | None = None
    input_channels: tuple[str, ...] = ()  # the columns of `spatial`; without it, the channels
