"""Made-up studies, in the files that users have."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image as Picture

NOWHERE = {"device": "none", "precision": "none"}  # where made-up results were computed


@dataclass(frozen=True)
class Scratch:
    folder: Path
    images: Path

    def config(self, store: str, colours: str | None = None, **settings: Any) -> Path:
        """A study of the recordings in `eeg`, with a store of its own."""
        dataset = {"recordings": "eeg", "images": str(self.images), "colours": colours}
        study = {"store": store, "datasets": {"simulated": dataset}}
        study |= {"experiments": ["objects"], "protocols": ["intra"]} | settings
        config = self.folder / f"{store}.yaml"
        config.write_text(json.dumps(study))
        return config


def write_placeholders(folder: Path, count: int) -> list[str]:
    """Images that differ, and show nothing."""
    folder.mkdir(parents=True)
    names = [f"concept{number:06}_01.png" for number in range(count)]
    for number, name in enumerate(names):
        Picture.new("RGB", (8, 8), number).save(folder / name)
    return names


def write_labels(folder: Path, images: Sequence[str], test: int, shares: np.ndarray) -> None:
    folder.mkdir()
    for split, rows in {"test": slice(test), "train": slice(test, None)}.items():
        labels = dict(zip(images[rows], shares[rows], strict=True))
        np.save(folder / split, np.array(labels), allow_pickle=True)


def write_recordings(
    folder: Path,
    images: Sequence[str],
    test: int,
    shape: tuple[int, int],
    planted: np.ndarray | None = None,
    participant: int = 1,
) -> np.ndarray:
    """One participant in the authors' container: noise, plus `planted`. Test rows come first."""
    signals = np.random.default_rng(participant - 1).standard_normal(
        (len(images), *shape), np.float32
    )
    signals = (signals if planted is None else signals + planted).astype(np.float16)
    folder = folder / f"sub-{participant:02}"
    folder.mkdir(parents=True)
    for split, rows in {"test": slice(test), "train": slice(test, None)}.items():
        content = {
            "eeg": signals[rows, None],
            "img": np.array(images[rows])[:, None],
            "ch_names": [f"E{number}" for number in range(shape[0])],
            "times": np.arange(shape[1]) / 250,
            "simulated": True,
        }
        torch.save(content, folder / f"{split}.pt", pickle_protocol=5)
    return signals
