"""python -m benchmarks [STAGE ...]"""

import sys
import tempfile
from pathlib import Path
from typing import Annotated, Literal, get_args

import cyclopts
import torch

from benchmarks.decoding import RECIPES, compare_decoding
from benchmarks.embedding import compare_embedding
from benchmarks.measuring import CORES, DEVICE, IMAGE_WORKERS, ON_GPU
from benchmarks.photographs import choose_photographs
from benchmarks.planted import simulate_study
from benchmarks.segmenting import compare_segmenting
from cube_ray.config import Segmentation, build_settings
from cube_ray.devices import choose_dtype, describe
from cube_ray.errors import InputError

Stage = Literal[
    "sam", "encoder", "decoder", "ablation", "ridge", "middle-layer", "blur-mix", "patch-grid"
]


def benchmark(
    *stages: Stage,
    photographs: Path | None = None,
    sam_images: int = 64 if ON_GPU else 4 * CORES,
    stock_sam_images: int = 8 if ON_GPU else IMAGE_WORKERS,
    overrides: Annotated[list[str] | None, cyclopts.Parameter(name="--set", negative=())] = None,
    encoder: tuple[str, ...] = ("RN50",),
    encoder_images: int = 2048 if ON_GPU else 160 * CORES,
    random_weights: bool = False,
    epochs: int = 50,
    seeds: int = 3 if ON_GPU else 1,
    ray: bool = True,
) -> None:
    """Time cube-ray and the stock libraries side by side. Default: every stage.

    Parameters
    ----------
    photographs
        A folder of images. Default: crops of those that come with scikit-image.
    sam_images
        How many we segment. They repeat if the folder has fewer.
    stock_sam_images
        How many of those the stock generator segments: ten minutes each on a core.
    overrides
        A segmentation setting, such as `model=vit_h`. The model is vit_b unless set.
    random_weights
        Give the encoders random weights, and download none.
    ray
        Also time the commands that users call.
    """
    stages = stages or get_args(Stage)
    made_on = describe(DEVICE, choose_dtype("auto", DEVICE))
    print(f"{made_on['device']}, {CORES} cores, torch {torch.__version__}", end="; ")
    print(f"`auto` is {made_on['precision']}")
    with tempfile.TemporaryDirectory(prefix="cube-ray-benchmark-") as temporary:
        folder = Path(temporary)
        if "sam" in stages:
            settings = build_settings(Segmentation, {"model": "vit_b"}, overrides or ())
            images = choose_photographs(photographs, sam_images, folder / "to-segment")
            for comparison in compare_segmenting(settings, images, stock_sam_images, folder, ray):
                print(comparison, flush=True)
        if "encoder" in stages:
            images = choose_photographs(photographs, encoder_images, folder / "to-embed")
            for name in encoder:
                print(
                    compare_embedding(name, images, folder / name, random_weights, ray), flush=True
                )
        if recipes := [stage for stage in stages if stage in RECIPES]:
            study = simulate_study(folder / "decoding")
            for recipe in recipes:
                print(compare_decoding(study, recipe, epochs, seeds, ray), flush=True)


if __name__ == "__main__":
    try:
        cyclopts.run(benchmark)
    except InputError as error:
        sys.exit(f"Error: {error}")
