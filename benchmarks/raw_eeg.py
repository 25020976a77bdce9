"""Preprocessing of one raw THINGS-EEG2 session, beside plain MNE and scikit-learn.

python -m benchmarks.raw_eeg [--trials 4000] [--full]
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cube_ray.config import Dataset
from cube_ray.data.prepare import prepare
from cube_ray.data.survey import survey
from cube_ray.data.things import EEG_CHANNELS
from tests.reference import raw_eeg as reference

FULL_TRIALS, FULL_SAMPLES = 16_540, 6_840_000  # a real training file: 3.5 GB
SESSION = "raw/sub-01/ses-01"


def write_session(folder: Path, trials: int, full: bool) -> None:
    """As in the real sessions, there is one test trial for every four training trials."""
    rng = np.random.default_rng(0)
    for split, images, repetitions in (("training", trials // 2, 2), ("test", trials // 80, 20)):
        codes = rng.permutation(np.arange(1, images + 1).repeat(repetitions))
        is_long = full and split == "training"
        onsets = np.linspace(500, FULL_SAMPLES, len(codes)).astype(int) if is_long else None
        path = folder / SESSION / f"raw_eeg_{split}.npy"
        reference.write_raw(path, codes, images, EEG_CHANNELS, onsets)
        (folder / f"images/{split}_images").mkdir(parents=True)
        for number in range(images):
            (folder / f"images/{split}_images/{split}_{number:05}.jpg").touch()


def ours(folder: Path) -> np.ndarray:
    dataset = Dataset(recordings=str(folder / "raw"), images=str(folder / "images"))
    [participant] = survey("all-channels", dataset).participants
    print(f"cube-ray declares {participant.memory / 1e9:.2f} GB")
    signals = prepare(participant)
    return np.concatenate([signals.train[:200], signals.test])


def baseline(folder: Path) -> np.ndarray:
    files = [folder / SESSION / f"raw_eeg_{split}.npy" for split in ("training", "test")]
    train, test, _ = reference.preprocess([files])
    return np.concatenate([train[:200], test])


def measure(method: Callable[[Path], np.ndarray], folder: Path) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    result = method(folder)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"{method.__name__}: {seconds:.2f} s, peak memory {peak / 1e9:.2f} GB", flush=True)
    return result, seconds


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000, help="training trials; at least 160")
    parser.add_argument(
        "--full", action="store_true", help="a 3.5 GB training file, without the baseline"
    )
    options = parser.parse_args()
    # One thread on each side, as a Ray task has. The processes below inherit it.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        apart(write_session, folder, FULL_TRIALS if options.full else options.trials, options.full)
        size = (folder / SESSION / "raw_eeg_training.npy").stat().st_size
        print(f"training file: {size / 1e9:.2f} GB", flush=True)
        result, seconds = apart(measure, ours, folder)
        if not options.full:
            expected, baseline_seconds = apart(measure, baseline, folder)
            error = np.abs(result - expected).max()
            print(f"{baseline_seconds / seconds:.1f}x faster; largest difference {error:.1e}")


if __name__ == "__main__":
    main()
