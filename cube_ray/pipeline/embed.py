"""The stage that runs the image encoders."""

from collections.abc import Mapping, Sequence
from functools import partial

from cube_ray.config import Embedding, Encoder
from cube_ray.config.towers import tower_of
from cube_ray.config.vision import Fill
from cube_ray.pipeline.groundwork import ImageWork
from cube_ray.pipeline.hardware import GB, image_workers, working_nodes
from cube_ray.pipeline.inventory import Image
from cube_ray.pipeline.shards import ShardWriter, map_shards, shard_size
from cube_ray.pipeline.sources import Embeddings, Request, Segments, Source
from cube_ray.store.tables import ImageTable, by_digest

MEMORY = 4 * GB  # while the largest of the paper's encoders loads
GPU_SHARDS, CPU_SHARDS = (2048, 64), (512, 8)  # the most images in a shard, and in a batch
SHARD_BYTES = GB // 4  # of all that a worker holds until it writes
GPU_WEIGHTS, CPU_WEIGHTS = 1_500_000_000, 300_000_000  # the most that a worker holds at once

Missing = Sequence[tuple[Embeddings, Sequence[Image]]]


def embed_missing(works: Sequence[ImageWork[Embeddings]]) -> None:
    embed_images([(work.of, work.missing) for work in works if work.missing])


def embed_images(missing: Missing) -> None:
    """Add these images to these tables. Their segments must be stored, where a view needs them."""
    room = GPU_WEIGHTS if missing and working_nodes()[0].gpus else CPU_WEIGHTS
    first = next((each.segments for each, _ in missing if each.segments), None)
    alike: dict[tuple[Embedding, Segments | None], list] = {}
    for each, images in missing:
        alike.setdefault((each.settings, each.segments or first), []).append((each, images))
    for (settings, segments), group in alike.items():
        labels = by_digest(segments.table.index()) if segments else {}
        encoders = list(dict.fromkeys(each.source.encoder for each, _ in group))
        for loaded in passes(encoders, room):
            own = [(each, images) for each, images in group if each.source.encoder in loaded]
            _embed(loaded, settings, own, labels, segments.settings.fill if segments else "mean")


def passes(encoders: Sequence[Encoder], room: int) -> list[list[Encoder]]:
    """Encoders that are loaded together share each image's decoding, painting and blurring."""
    groups: list[list[Encoder]] = []
    for encoder in encoders:
        if fitting := [group for group in groups if _weights([*group, encoder]) <= room]:
            fitting[0].append(encoder)
        else:
            groups.append([encoder])
    return groups


def _weights(encoders: Sequence[Encoder]) -> int:
    return sum(tower_of(encoder.architecture).weights for encoder in encoders)


def _embed(
    encoders: Sequence[Encoder],
    settings: Embedding,
    missing: Missing,
    labels: Mapping[str, str],
    fill: Fill,
) -> None:
    tables = {each.source: each.table for each, _ in missing}
    wanted: dict[Image, list[Source]] = {}
    for each, images in missing:
        for image in images:
            wanted.setdefault(image, []).append(each.source)
    shared: dict[tuple, tuple] = {}  # most images lack the same, and are sent to every worker
    requests = [
        Request(
            image,
            shared.setdefault(tuple(map(id, sources)), tuple(sources)),
            labels.get(image.digest),
        )
        for image, sources in wanted.items()
    ]
    workers = image_workers(working_nodes(), len(requests), MEMORY)
    largest, batch = GPU_SHARDS if workers.gpus else CPU_SHARDS
    fitting = (
        max(1, SHARD_BYTES // sum(source.bytes_an_image for source in tables) // batch) * batch
    )
    size = shard_size(len(requests), workers, min(largest, fitting), batch)
    title = f"Embedding with {', '.join(encoder.name for encoder in encoders)}"
    map_shards(title, partial(_load, encoders, settings, tables, fill), requests, size, workers)


def _load(
    encoders: Sequence[Encoder],
    settings: Embedding,
    tables: Mapping[Source, ImageTable],
    fill: Fill,
) -> ShardWriter[Request]:
    from cube_ray.pipeline.writers import write_embeddings  # the driver never imports torch
    from cube_ray.vision.encoders import ImageEncoder

    models = {encoder: ImageEncoder.load(encoder, settings.precision) for encoder in encoders}
    return partial(write_embeddings, models, tables, fill)
