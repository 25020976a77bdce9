"""The stage that runs the image encoders."""

from collections.abc import Mapping, Sequence
from functools import partial

from cube_ray.config import Embedding, Encoder
from cube_ray.config.vision import SEGMENT_VIEWS, Fill
from cube_ray.pipeline.grid import Source
from cube_ray.pipeline.hardware import GB, image_workers, working_nodes
from cube_ray.pipeline.inventory import Image, Request
from cube_ray.pipeline.shards import ShardWriter, map_shards, shard_size
from cube_ray.store.tables import ImageTable, by_digest

MEMORY = 4 * GB  # while the largest of the paper's encoders loads
GPU_SHARDS, CPU_SHARDS = (2048, 64), (256, 8)  # the most images in a shard, and in a batch
MOST_ENCODERS_ON_A_GPU = 8


def embed_images(
    encoders: Sequence[Encoder],
    settings: Embedding,
    missing: Mapping[Source, tuple[ImageTable, Sequence[Image]]],
    segments: ImageTable | None,
    fill: Fill,
) -> None:
    """Add to each table its missing images. `segments` must hold those that are to be painted."""
    nodes = working_nodes()
    needed = [e for e in encoders if any(n == e.name and i for (n, _), (_, i) in missing.items())]
    # A GPU waits for the views, so they are made once for all encoders. On a CPU they cost next
    # to nothing, and memory matters more.
    together = MOST_ENCODERS_ON_A_GPU if nodes[0].gpus else 1
    labels = by_digest(segments.index()) if segments and needed else {}
    for start in range(0, len(needed), together):
        group = {encoder.name: encoder for encoder in needed[start : start + together]}
        tables = {source: table for source, (table, _) in missing.items() if source[0] in group}
        wanted: dict[Image, list[Source]] = {}
        for source in tables:
            for image in missing[source][1]:
                wanted.setdefault(image, []).append(source)
        requests = [
            Request(
                image,
                tuple(sources),
                labels.get(image.digest) if any(v in SEGMENT_VIEWS for _, v in sources) else None,
            )
            for image, sources in wanted.items()
        ]
        workers = image_workers(nodes, len(requests), MEMORY)
        load = partial(_load, group, settings, tables, fill)
        size = shard_size(len(requests), workers, *(GPU_SHARDS if workers.gpus else CPU_SHARDS))
        map_shards(f"Embedding with {', '.join(group)}", load, requests, size, workers)


def _load(
    encoders: Mapping[str, Encoder],
    settings: Embedding,
    tables: Mapping[Source, ImageTable],
    fill: Fill,
) -> ShardWriter[Request]:
    from cube_ray.pipeline.writers import write_embeddings  # the driver never imports torch
    from cube_ray.vision.encoders import ImageEncoder

    models = {name: ImageEncoder.load(each, settings.precision) for name, each in encoders.items()}
    return partial(write_embeddings, models, tables, fill)
