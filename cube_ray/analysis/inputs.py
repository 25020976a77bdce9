"""What the report is made from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from cube_ray.config.axes import Labels


@dataclass(frozen=True)
class Condition:
    """One row of the results."""

    dataset: str
    experiment: str
    protocol: str
    participant: str
    variant: str
    encoder: str | None  # of the image decoder, if the variant has one
    colour_encoder: str | None  # of the colour decoder, likewise
    window: tuple[float, float]  # [start, end) in seconds
    seed: int
    arm: Labels = ()  # its value on each of the study's `axes`


@dataclass(frozen=True)
class Prediction:
    """What a condition's decoders made of the participant's test recordings."""

    condition: Condition
    images: tuple[str, ...]  # shown in each test recording; they are the gallery too
    similarity: np.ndarray | None  # [recordings, gallery]; None without a contrastive loss
    colours: np.ndarray | None  # probabilities [recordings, 13]; None without a projector
    missing: str | None = None  # why there is no result: a decoder failed or is yet to be trained


@dataclass(frozen=True)
class DatasetFacts:
    simulated: bool
    as_published: bool  # the real, whole THINGS data set, with the paper's channels and window
    notes: tuple[str, ...]
    train_colours: np.ndarray  # shares [labelled training images, 13]
    test_colours: Mapping[str, np.ndarray]  # 13 shares for each labelled test image
    colour_ceiling: float | None  # raters' leave-one-out F-score, where their answers were given
    photograph: Callable[[str], np.ndarray]  # an image's RGB pixels, by name
    segmented: Callable[[str], np.ndarray | None]  # its colour segments, if they were made


# Sections of the report's last part, each a list of facts: versions, weights, data digests.
Provenance = Mapping[str, Mapping[str, str]]
