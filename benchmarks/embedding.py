"""All views of an image through an encoder, against a float32 OpenCLIP loop."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import pyarrow as pa
import torch
from PIL import Image as Picture
from safetensors.torch import save_file
from torch.utils.data import DataLoader

from benchmarks.comparison import Comparison
from benchmarks.measuring import CORES, DEVICE, IMAGE_WORKERS, ON_GPU, command, side_by_side
from benchmarks.studies import NOWHERE, Scratch, write_recordings
from cube_ray.config import Encoder, load_study
from cube_ray.config.vision import PAPER_ENCODERS
from cube_ray.pipeline.inventory import Image
from cube_ray.pipeline.plan import Plan, make_plan
from cube_ray.pipeline.sources import Request
from cube_ray.pipeline.writers import write_embeddings
from cube_ray.store.node_cache import drop_vectors, mapped_vectors
from cube_ray.store.tables import by_digest
from cube_ray.vision.clip_weights import load_clip
from cube_ray.vision.encoders import ImageEncoder
from cube_ray.vision.painting import CANVAS, paint, to_canvas, to_png
from tests.reference.encoder import plain_embeddings, plain_view

# SAM is timed elsewhere. Here both sides are given these segments, and the baseline their painting.
TILES = np.kron(np.arange(25).reshape(5, 5), np.ones((CANVAS // 5,) * 2)).astype(np.uint16)
BASELINE_BATCH = 32 if ON_GPU else 4  # images, each in five views


def compare_embedding(
    name: str, images: Sequence[Image], folder: Path, random_weights: bool, ray: bool
) -> Comparison:
    """The command is `cube-ray run`, on recordings so small that training takes no time."""
    encoder = _choose_weights(name, folder, random_weights)
    write_recordings(folder / "eeg", [image.name for image in images], test=2, shape=(2, 4))
    scratch = Scratch(folder, Path(images[0].location).parent)
    settings: dict[str, Any] = {"encoders": [encoder.model_dump()], "variants": ["grey", "colour"]}
    config = scratch.config("direct", training={"epochs": 1}, **settings)
    plan = _plan_with_segments(config)
    for image in images:
        painted = paint(to_canvas(image.read()), TILES, "mean")
        (folder / f"{image.digest}.png").write_bytes(to_png(painted))

    views = [work.of.source.view for work in plan.groundwork.embeddings]
    shares = [images[n::IMAGE_WORKERS] for n in range(IMAGE_WORKERS)]
    baseline = side_by_side(
        f"Timing stock {encoder.name}",
        [partial(_stock, encoder, views, share, folder) for share in shares],
    )
    direct = side_by_side(
        f"Timing our {encoder.name}", [partial(_ours, config, share) for share in shares]
    )
    whole = None
    if ray:
        config = scratch.config("command", training={"epochs": 1}, **settings)
        plan = _plan_with_segments(config)
        whole = command("run", str(config))

    digests = [image.digest for share in shares for image in share]
    tables = (work.of.table for work in plan.groundwork.embeddings)
    found = np.stack([mapped_vectors(table, digests) for table in tables], 1)
    drop_vectors()
    cosine = (found * np.concatenate(baseline.results).reshape(found.shape)).sum(-1).min()
    stage = f"{name}{', random weights' if random_weights else ''}, {len(views)} views"
    words = f"lowest cosine {cosine:.5f}"
    return Comparison(stage, "an image", baseline, len(images), direct, whole, len(images), words)


def _choose_weights(name: str, folder: Path, random_weights: bool) -> Encoder:
    folder.mkdir(parents=True)
    checkpoint = str(folder / "random.safetensors") if random_weights else None
    if checkpoint:
        save_file(open_clip.create_model(name).state_dict(), checkpoint)
    return Encoder(
        name=name, architecture=name, weights=PAPER_ENCODERS[name], checkpoint=checkpoint
    )


def _plan_with_segments(config: Path) -> Plan:
    plan = make_plan(load_study(config))
    (segments,) = plan.groundwork.segments
    rows = [image.row for image in segments.images]
    segments.of.table.write(rows, {"labels": pa.array([to_png(TILES)] * len(rows))}, NOWHERE)
    return plan


def _stock(
    encoder: Encoder, views: Sequence[str], images: Sequence[Image], folder: Path
) -> Callable[[], np.ndarray]:
    model = load_clip(encoder).to(DEVICE)

    def prepare(batch: list[Image]) -> torch.Tensor:
        pairs = [
            (Picture.open(i.location), Picture.open(folder / f"{i.digest}.png")) for i in batch
        ]
        return torch.from_numpy(np.stack([plain_view(*pair, v) for pair in pairs for v in views]))

    def embed(images: Sequence[Image]) -> np.ndarray:
        ahead = {"num_workers": min(8, CORES), "multiprocessing_context": "fork"} if ON_GPU else {}
        loader = DataLoader(images, BASELINE_BATCH, collate_fn=prepare, **ahead)  # type: ignore[arg-type, var-annotated]
        return np.concatenate([plain_embeddings(model, batch) for batch in loader])

    if ON_GPU:
        embed(images[:BASELINE_BATCH])
    return partial(embed, images)


def _ours(config: Path, images: Sequence[Image]) -> Callable[[], None]:
    plan = make_plan(load_study(config))
    (encoder,), (segments,) = plan.study.encoders, plan.groundwork.segments
    shards = by_digest(segments.of.table.index())
    model = ImageEncoder.load(encoder)
    if ON_GPU:
        model([np.zeros((model.size, model.size, 3), np.uint8)])
    tables = {work.of.source: work.of.table for work in plan.groundwork.embeddings}
    requests = [Request(image, tuple(tables), shards[image.digest]) for image in images]
    return partial(write_embeddings, {encoder: model}, tables, "mean", requests)
