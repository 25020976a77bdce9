"""python -m benchmarks.growth: `plan` and `report` at ten times the images, and the trials."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.planted import TEST, TRAIN
from benchmarks.stage_watch import in_all, show, watch_stages
from benchmarks.studies import NOWHERE, Scratch, write_labels, write_placeholders, write_recordings
from cube_ray.colours import COLOURS
from cube_ray.config import load_study
from cube_ray.pipeline.groundwork import ImageWork
from cube_ray.pipeline.plan import Plan, make_plan
from cube_ray.vision.painting import CANVAS, to_png

PARTICIPANTS, SHARD = 10, 512
GRID = {
    "experiments": ["objects", "colour", "time"],
    "protocols": ["intra", "inter"],
    "variants": ["image", "grey", "colour", "image2"],
}


def measure_growth(folder: Path) -> None:
    for images, seed_counts in {TEST + TRAIN: (1, 10), 10 * (TEST + TRAIN): (1,)}.items():
        scratch = _simulate(folder / str(images), images)
        for seeds in seed_counts:
            config = scratch.config("store", "colours", seeds=list(range(seeds)), **GRID)
            trials = _fill_store(make_plan(load_study(config)))
            command = [sys.executable, "-m", "cube_ray"]
            size = f"{images:,} images, {trials:,} trials"
            show(
                [
                    in_all(f"{name}, {size}", watch_stages([*command, name, str(config)]))
                    for name in ("plan", "report")
                ]
            )


def _simulate(folder: Path, images: int) -> Scratch:
    scratch = Scratch(folder, folder / "images")
    names = write_placeholders(scratch.images, images)
    for number in range(1, PARTICIPANTS + 1):
        write_recordings(folder / "eeg", names, TEST, (1, 250), participant=number)
    shares = np.random.default_rng(0).integers(0, 2, (images, len(COLOURS))) / 2
    write_labels(folder / "colours", names, TEST, shares)
    return scratch


def _fill_store(plan: Plan) -> int:
    """With made-up results, and nothing in what neither command reads. Returns the trials."""
    rng, groundwork = np.random.default_rng(0), plan.groundwork
    works: list[ImageWork] = [*groundwork.segments, *groundwork.embeddings]
    for work in works:
        is_segments = work in groundwork.segments
        content = to_png(np.zeros((CANVAS, CANVAS), np.uint16)) if is_segments else b""
        for start in range(0, len(work.missing), SHARD):
            rows = [image.row for image in work.missing[start : start + SHARD]]
            column = {"labels" if is_segments else "embedding": pa.array([content] * len(rows))}
            work.of.table.write(rows, column, NOWHERE)
    for member in groundwork.missing_members:
        member.signals.write({})
    for trial in plan.missing_trials:
        outputs = {"similarity": rng.random((TEST, TEST), np.float32)}
        outputs |= (
            {"colours": rng.random((TEST, len(COLOURS)), np.float32)} if trial.projects else {}
        )
        trial.decoder.write({})
        trial.predictions.write(outputs, **NOWHERE)
    return len(plan.trials)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="cube-ray-benchmark-") as temporary:
        measure_growth(Path(temporary))
