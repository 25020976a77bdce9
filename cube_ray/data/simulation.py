"""Simulated recordings with a planted signal, in the container that the paper's authors use."""

import io
import itertools
from collections.abc import Sequence

import numpy as np
from PIL import Image

from cube_ray.data.image_folder import ImageFolder
from cube_ray.data.images import decode_image
from cube_ray.data.recording import Split
from cube_ray.data.things import EEG_CHANNELS
from cube_ray.errors import InputError
from cube_ray.files import File, read_bytes, write_bytes

BASELINE = 0.2  # seconds that the authors' `times` cover, and their signals do not
INDIVIDUALITY = 0.3  # the size of a participant's own patterns, beside the shared ones
SPLITS: tuple[Split, ...] = ("train", "test")


def simulate_recordings(
    images: str,
    out: str,
    participants: int,
    *,
    snr: float = 1.0,
    sfreq: float = 250,
    duration: float = 1.0,
    onset: float = 0.06,
    channels: int | Sequence[str] = len(EEG_CHANNELS),
    repetitions: tuple[int, int] = (4, 8),
    seed: int = 0,
) -> None:
    """Write `out/sub-XX/train.pt` and `test.pt` for the images in a THINGS-like folder.

    From `onset` seconds, each trial carries its image's coarse colours and layout. `snr` is the
    amplitude of that signal over one trial's noise, so 0 gives pure noise. `channels` is names,
    or how many of THINGS-EEG2's to keep from the back of the head (17 are the paper's).
    `repetitions` are those of a training image and of a test image.
    """
    import torch

    names = list(EEG_CHANNELS[-channels:] if isinstance(channels, int) else channels)
    times = np.arange(-round(BASELINE * sfreq), round(duration * sfreq)) / sfreq
    if not 0 <= onset <= times[-1]:
        raise InputError(f"`onset` must lie within the epoch, from 0 to {times[-1]:g} s.")
    folder = ImageFolder(images)
    shown = {split: folder.of_split(split) for split in SPLITS}
    found = folder.resolve(itertools.chain(*shown.values()), "its metadata")
    features = {
        split: np.stack([_describe(folder.images[found[name]]) for name in shown[split]])
        for split in SPLITS
    }
    centre = features["train"].mean(axis=0)
    spread = np.linalg.norm(features["train"].std(axis=0)) or 1.0

    shared = np.random.default_rng([seed, 0])
    patterns = shared.standard_normal((len(centre), len(names)))
    courses = _time_courses(len(centre), times[times >= 0], onset, shared)
    for number in range(1, participants + 1):
        rng = np.random.default_rng([seed, number])
        own = (patterns + INDIVIDUALITY * rng.standard_normal(patterns.shape)) / np.hypot(
            1, INDIVIDUALITY
        )
        responses = own[:, :, None] * courses[:, None, :]  # [features, channels, times]
        for split, count in zip(SPLITS, repetitions, strict=True):
            eeg = np.empty((len(shown[split]), count, *responses.shape[1:]), np.float16)
            for row, weights in enumerate(snr * (features[split] - centre) / spread):
                noise = rng.standard_normal(eeg.shape[1:], np.float32)
                eeg[row] = noise + np.tensordot(weights, responses, 1).astype(np.float32)
            fields = {
                "eeg": eeg,
                "img": np.tile(np.array(shown[split])[:, None], (1, count)),
                "ch_names": names,
                "times": times,
                "simulated": True,
            }
            content = io.BytesIO()
            torch.save(fields, content, pickle_protocol=5)
            write_bytes(f"{out}/sub-{number:02}/{split}.pt", content.getvalue())


def _describe(file: File) -> np.ndarray:
    """What is planted: a 4 x 4 thumbnail, and how much there is of 27 colours near the middle."""
    image = Image.fromarray(decode_image(read_bytes(file.location), file.location))
    pixels = np.asarray(image.resize((32, 32), Image.Resampling.BOX)) / 255
    thumbnail = pixels.reshape(4, 8, 4, 8, 3).mean(axis=(1, 3))
    nearness = np.maximum(0, 1 - 2 * np.abs(pixels[..., None] - [0, 0.5, 1]))  # [y, x, rgb, level]
    focus = np.hanning(32) / np.hanning(32).sum()
    amounts = np.einsum("y,x,yxr,yxg,yxb->rgb", focus, focus, *nearness.transpose(2, 0, 1, 3))
    return np.concatenate([thumbnail.ravel(), 6 * np.sqrt(amounts).ravel()])


def _time_courses(
    count: int, times: np.ndarray, onset: float, rng: np.random.Generator
) -> np.ndarray:
    """Damped oscillations [count, times]: zero before `onset`, and of unit power from it."""
    since = times - onset
    is_active = since > -1e-9
    frequency, phase = rng.uniform(2, 12, (count, 1)), rng.uniform(0, 2 * np.pi, (count, 1))
    courses = (
        is_active * np.exp(-np.abs(since) / 0.3) * np.cos(2 * np.pi * frequency * since + phase)
    )
    return courses / np.sqrt(np.mean(courses[:, is_active] ** 2, axis=1, keepdims=True))
