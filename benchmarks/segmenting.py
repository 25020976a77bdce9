"""`cube-ray segment` against SamAutomaticMaskGenerator."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.comparison import Comparison
from benchmarks.measuring import DEVICE, IMAGE_WORKERS, ON_GPU, command, side_by_side
from cube_ray.config import Segmentation
from cube_ray.devices import has_native_bfloat16
from cube_ray.pipeline.inventory import Image
from cube_ray.pipeline.writers import write_segments
from cube_ray.store.tables import ImageTable, by_digest, read_labels
from cube_ray.vision.painting import labels_from_png, to_canvas
from cube_ray.vision.sam.segmenter import Segmenter
from cube_ray.vision.sam.weights import load_sam
from tests.reference.sam import agreement, stock_generator, stock_labels


def compare_segmenting(
    settings: Segmentation, images: Sequence[Image], stock_images: int, folder: Path, ray: bool
) -> Iterator[Comparison]:
    """Stock is slow, and takes the same time on any image, so it sees only the first few."""
    compared = images[:stock_images]
    shares = range(min(IMAGE_WORKERS, len(compared)))
    baseline = side_by_side(
        "Timing stock SAM", [partial(_stock, settings, compared[n :: len(shares)]) for n in shares]
    )
    expected = {digest: labels for result in baseline.results for digest, labels in result.items()}
    for precision in ("float32", "bfloat16") if has_native_bfloat16(DEVICE) else ("float32",):
        ours = settings.model_copy(update={"precision": precision})
        table = ImageTable("", "", {}, str(folder / f"direct-{precision}"))
        side_by_side("Compiling our SAM", [partial(_compile, ours, images[0])] * len(shares))
        direct = side_by_side(
            f"Timing our SAM in {precision}",
            [partial(_ours, ours, table, images[n :: len(shares)]) for n in shares],
        )
        whole = None
        if ray:
            table = ImageTable("", "", {}, str(folder / f"command-{precision}"))
            changed = ours.model_dump(exclude_defaults=True).items()
            overrides = [f"--set=segmentation.{name}={value}" for name, value in changed]
            whole = command(
                "segment", str(Path(images[0].location).parent), table.folder, *overrides
            )
        stage = f"SAM {settings.model}, {settings.points_per_side} points a side, {precision}"
        words = _agreement(table, expected)
        yield Comparison(
            stage, "an image", baseline, len(compared), direct, whole, len(images), words
        )


def _stock(settings: Segmentation, images: Sequence[Image]) -> Callable[[], dict]:
    generator = stock_generator(load_sam(settings).to(DEVICE), settings)
    if ON_GPU:
        generator.points_per_batch = 256  # its docs advise more where memory allows
        stock_labels(generator, to_canvas(images[0].read()))
    return lambda: {each.digest: stock_labels(generator, to_canvas(each.read())) for each in images}


def _compile(settings: Segmentation, image: Image) -> Callable[[], np.ndarray]:
    """Fill PyTorch's cache, so that both of our runs find it as it is after a first use."""
    points = min(settings.points_per_side, 32 if ON_GPU else 16)  # enough for the same batches
    segmenter = Segmenter.load(settings.model_copy(update={"points_per_side": points}))
    return partial(segmenter, to_canvas(image.read()))


def _ours(settings: Segmentation, table: ImageTable, images: Sequence[Image]) -> Callable[[], None]:
    segmenter = Segmenter.load(settings)
    if ON_GPU:
        segmenter(to_canvas(images[0].read()))
    return partial(write_segments, segmenter, table, True, images)


def _agreement(table: ImageTable, expected: dict[str, np.ndarray]) -> str:
    found = read_labels(by_digest(table.index()), expected)
    pairs = [(labels_from_png(found[digest]), labels) for digest, labels in expected.items()]
    shares = [agreement(*pair) for pair in pairs]
    counts = ", ".join(f"{ours.max()}/{stock.max()}" for ours, stock in pairs)
    return (
        f"{min(shares):.3%} of pixels at worst, {np.mean(shares):.3%} on average; "
        f"segments, ours/stock: {counts}"
    )
