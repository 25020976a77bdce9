"""SIMULATED files with the shapes and containers of the THINGS releases, made quickly."""

import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image as Picture

from benchmarks.studies import write_labels
from cube_ray.colours import COLOURS
from cube_ray.data.listing import find_images
from cube_ray.data.things import EEG_CHANNELS, concept_of, in_event_order

TEST_IMAGES, SIDE = 200, 500
NOISE_ROWS = 251  # drawing 13 billion values would take longer than the study

Splits = dict[str, list[str]]  # the images of `train` and of `test`


def image_names(like: Path | None, share: float) -> tuple[Splits, Splits]:
    """Of EEG and of MEG, with `share` of the training images."""
    if like:
        folders = ("images/training_images", "images/test_images", "object_images")
        train, test, everything = (in_event_order(find_images(str(like / f))) for f in folders)
    else:
        everything = [f"thing{c:04}_{n:02}s.jpg" for c in range(1854) for n in range(1, 14)]
        train = [name for name in everything[13 * TEST_IMAGES :] if name[-7:-5] <= "10"]
        test = everything[: 13 * TEST_IMAGES : 13]
    tested = {concept_of(name) for name in test}
    by_concept: dict[str, list[str]] = {}
    for name in everything:
        by_concept.setdefault(concept_of(name), []).append(name)
    meg_train = [name for c, names in by_concept.items() if c not in tested for name in names[:12]]
    meg_test = [
        [n for n in names if n not in test][-1] for c, names in by_concept.items() if c in tested
    ]
    eeg, meg = (names[: round(share * len(names))] for names in (train, meg_train))
    return {"train": eeg, "test": test}, {"train": meg, "test": meg_test}


def write_images(data: Path, eeg: Splits, meg: Splits) -> None:
    """Four fields of colour, with as much texture as gives a THINGS photograph's 40 kB."""
    grain = np.random.default_rng(0).integers(0, 20, (SIDE, SIDE, 1), np.uint8).repeat(3, 2)
    written: dict[str, Path] = {}
    folders = {"images/training_images": eeg["train"], "images/test_images": eeg["test"]}
    for folder, names in (folders | {"object_images": meg["train"] + meg["test"]}).items():
        for name in names:
            file = data / folder / concept_of(name) / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if name in written:
                file.hardlink_to(written[name])
                continue
            fields = _colours(name).astype(np.uint8).repeat(SIDE // 2, 0).repeat(SIDE // 2, 1)
            Picture.fromarray(fields + grain).save(file, quality=60)
            written[name] = file


def write_colours(data: Path, eeg: Splits, like: Path | None) -> None:
    folder = data / "colour_annotations"
    if like:
        shutil.copytree(like / folder.name, folder)
        return
    names = eeg["test"] + eeg["train"]
    shares = np.array([np.resize(_colours(name) > 180, len(COLOURS)) / 2 for name in names])
    write_labels(folder, names, len(eeg["test"]), shares)


def write_eeg(folder: Path, images: Splits) -> None:
    axes = {"ch_names": list(EEG_CHANNELS), "times": np.arange(-50, 250) / 250}
    for split, repetitions in {"train": 4, "test": 80}.items():
        shown = np.array(images[split])[:, None].repeat(repetitions, 1)
        shape = (repetitions, len(EEG_CHANNELS), 250)
        _write(folder / f"{split}.pt", images[split], shape, img=shown, **axes)


def write_meg(folder: Path, images: Splits) -> None:
    for split, repetitions in {"train": 1, "test": 12}.items():
        _write(folder / f"{split}.pt", images[split], (repetitions, 271, 201), img=images[split])


def _write(file: Path, names: Sequence[str], shape: tuple[int, int, int], **fields: Any) -> None:
    """Noise, and from the 20th sample each image's colours on the last twelve channels."""
    torch.manual_seed(zlib.crc32("/".join(file.parts[-3:]).encode()))
    signals = torch.randn(NOISE_ROWS, *shape).half()[torch.randint(NOISE_ROWS, (len(names),))]
    planted = torch.tensor(np.array([_colours(name).ravel() for name in names]) / 118 - 1)
    signals[:, :, -12:, 20:] += planted.half()[:, None, :, None]
    file.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"eeg": signals.numpy(), "simulated": True, **fields}, file, pickle_protocol=5)


def _colours(name: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(name.encode())).integers(0, 236, (2, 2, 3))
