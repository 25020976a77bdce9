"""What a worker does with a shard of images. No Ray here, so it also runs, and is timed, alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

import cv2
import numpy as np
import pyarrow as pa
import torch

from cube_ray.config.vision import SEGMENT_VIEWS, Fill
from cube_ray.devices import describe
from cube_ray.errors import WorkFailed
from cube_ray.pipeline.grid import Source
from cube_ray.pipeline.inventory import Image, Request
from cube_ray.pipeline.prefetch import prefetched
from cube_ray.store.tables import ImageTable, read_labels, vectors_column
from cube_ray.vision.encoders import ImageEncoder
from cube_ray.vision.painting import labels_from_png, paint, to_canvas, to_png
from cube_ray.vision.sam.segmenter import Segmenter
from cube_ray.vision.views import make_views


def write_segments(
    segmenter: Segmenter, table: ImageTable, painted: bool, images: Sequence[Image]
) -> None:
    def read(image: Image) -> tuple[np.ndarray, torch.Tensor]:
        canvas = to_canvas(image.read())
        return canvas, segmenter.resize(canvas)

    def compress(segmented: tuple[np.ndarray, np.ndarray]) -> list[bytes]:
        canvas, labels = segmented
        pictures = [labels, paint(canvas, labels, segmenter.settings.fill)] if painted else [labels]
        return [to_png(picture) for picture in pictures]

    prepared = prefetched(read, images, threads=2, ahead=4)
    segmented = ((canvas, segmenter.label(segmenter.embed(pixels))) for canvas, pixels in prepared)
    columns = zip(*prefetched(compress, segmented, threads=1, ahead=4), strict=True)
    table.write(
        [image.row for image in images],
        dict(zip(("labels", "painted"), map(pa.array, columns), strict=False)),
        describe(segmenter.device, segmenter.dtype),
    )


def write_embeddings(
    encoders: Mapping[str, ImageEncoder],
    tables: Mapping[Source, ImageTable],
    fill: Fill,
    requests: Sequence[Request],
) -> None:
    cv2.setNumThreads(0)  # images are prepared side by side instead
    shards = {each.image.digest: each.labels_shard for each in requests if each.labels_shard}
    painted = (r.image.digest for r in requests if any(v in SEGMENT_VIEWS for _, v in r.sources))
    labels = read_labels(shards, painted)

    def prepare(request: Request) -> dict[Source, np.ndarray]:
        photograph, png = request.image.read(), labels.get(request.image.digest)
        segments = paint(to_canvas(photograph), labels_from_png(png), fill) if png else None
        return view_for_each(encoders, request.sources, photograph, segments)

    batch_size = next(iter(encoders.values())).batch_size
    prepared = prefetched(prepare, requests, torch.get_num_threads(), ahead=2 * batch_size)
    embeddings = defaultdict(list)
    while batch := list(islice(prepared, batch_size)):
        for source in tables:
            if views := [views[source] for views in batch if source in views]:
                embeddings[source].append(encoders[source[0]](views))
    for source, parts in embeddings.items():
        vectors, encoder = torch.cat(parts).cpu().numpy(), encoders[source[0]]
        if not np.isfinite(vectors).all():
            raise WorkFailed(f"{source[0]} gave NaN; try `embedding.precision: float32`")
        tables[source].write(
            [request.image.row for request in requests if source in request.sources],
            {"embedding": vectors_column(vectors)},
            describe(encoder.device, encoder.dtype),
        )


def view_for_each(
    encoders: Mapping[str, ImageEncoder],
    sources: Sequence[Source],
    photograph: np.ndarray,
    painted: np.ndarray | None,
) -> dict[Source, np.ndarray]:
    """Encoders with one input size share the same views."""
    by_size = {
        size: make_views(
            photograph, painted, {v for name, v in sources if encoders[name].size == size}, size
        )
        for size in {encoders[name].size for name, _ in sources}
    }
    return {(name, view): by_size[encoders[name].size][view] for name, view in sources}
