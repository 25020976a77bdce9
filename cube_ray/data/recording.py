"""What the headers of a participant's files say, in the same terms for every layout."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cube_ray.config.base import nearest
from cube_ray.errors import InputError
from cube_ray.files import File

Split = Literal["train", "test"]

# Trigger lines hold the image's code, which is the answer.
# MNE types every channel of an EDF or imported file as EEG, so they are also known by name.
TRIGGER = re.compile(
    r"(sti|stim|stimulus|status|trg|trig|trigger|marker|event|uppt)s?[-_ ]?\d*", re.IGNORECASE
)
TIME_TOLERANCE = 0.01  # of a sample


class Row(NamedTuple):
    """What was shown in one stored row: a trial, or all repetitions of an image."""

    image: str  # as the file refers to it
    split: Split | None
    concept: str | None = None


class Cut(NamedTuple):
    """The part of each trial that is decoded from."""

    channels: Sequence[str]
    times: Sequence[float]
    sfreq: float


@dataclass(frozen=True)
class Axes:
    """The channels and times of one file."""

    source: str  # for messages
    channels: tuple[str, ...]  # those that may be decoded from
    start: float
    sfreq: float
    length: int

    def __post_init__(self) -> None:
        if len({name.casefold() for name in self.channels}) < len(self.channels):
            raise InputError(f"{self.source} has two channels of the same name. Rename one.")

    @property
    def end(self) -> float:
        return self.start + (self.length - 1) / self.sfreq

    def spell(self, channels: Iterable[str]) -> list[str]:
        """`channels` as this file writes them, since systems disagree on `Fp1` and `FP1`."""
        known = {name.casefold(): name for name in self.channels}
        if missing := [name for name in channels if name.casefold() not in known]:
            if triggers := [name for name in missing if TRIGGER.fullmatch(name)]:
                raise InputError(f"`{triggers[0]}` holds the answer. Remove it from `channels`.")
            hint = nearest(missing[0], known.values())
            raise InputError(
                f"{self.source} has no usable channel {some(missing)} (bad and non-brain channels "
                f"are left out). For `{missing[0]}` in `channels`, {hint}"
            )
        return [known[name.casefold()] for name in channels]

    def samples(self, times: Sequence[float], sfreq: float) -> slice:
        """Where `times` lie in this file."""
        if not np.isclose(self.sfreq, sfreq, rtol=1e-6):
            raise InputError(
                f"{self.source} is sampled at {self.sfreq:g} Hz, not {sfreq:g} Hz. Resample it."
            )
        position = (times[0] - self.start) * sfreq
        first = round(position)
        if abs(position - first) > TIME_TOLERANCE or not 0 <= first <= self.length - len(times):
            raise InputError(
                f"{self.source} has samples from {self.start:g} to {self.end:g} s, which do not "
                f"include those from {times[0]:g} to {times[-1]:g} s. Cut its epochs again."
            )
        return slice(first, first + len(times))


@dataclass(frozen=True)
class Recording:
    """One participant's files."""

    files: tuple[File, ...]
    axes: tuple[Axes, ...]
    rows: tuple[Row | None, ...]  # through all files, in order; None where a row is not used
    working_memory: int  # bytes that the reader needs, beside the averaged signals
    standardised: bool = False  # published whitened or as z-scores
    simulated: bool = False
    repetitions: Mapping[Split, int] | None = None  # in each row, if rows are not single trials
    may_be_averaged: bool = False  # whether a row's only repetition may be the mean of several
    notes: tuple[str, ...] = ()


def brain_channels(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if not TRIGGER.fullmatch(name))


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few of `names`, for a message."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def check_finite(trials: np.ndarray, source: str, channels: Sequence[str]) -> None:
    """`trials` is [trials, channels, times]."""
    if not np.isfinite(trials).all():
        broken = np.flatnonzero(~np.isfinite(trials).all(axis=(0, 2))).tolist()
        raise InputError(
            f"{source} has NaN or infinite values in channel {some(channels[i] for i in broken)}. "
            "Repair or drop those trials."
        )
