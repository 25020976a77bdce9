"""All that decides how a participant's files become signals."""

from typing import Literal, NotRequired, TypedDict

from cube_ray.data.layouts import Layout
from cube_ray.data.repetitions import Limits

VERSION = 1  # raise it whenever the same files and recipe would give other signals


class Recipe(TypedDict):
    version: int
    layout: Layout
    channels: list[str]
    times: list[float]
    sfreq: float
    # For each stored row, through the files in order, the row of the signals that it is averaged
    # into: training rows first, then test rows; -1 if it is not used.
    destinations: list[int]
    train: int  # how many rows of the signals are training rows
    test: int
    scaling: Literal["as published", "standardise", "whiten"]
    repetitions: NotRequired[Limits]  # only if set, so that the keys of other signals stand
