"""What a worker does with a shard of images. No Ray here, so it also runs, and is timed, alone."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import pyarrow as pa
import torch

from cube_ray.config import Encoder
from cube_ray.config.vision import Fill
from cube_ray.devices import describe
from cube_ray.pipeline.embedding_pass import embed_requests
from cube_ray.pipeline.inventory import Image
from cube_ray.pipeline.sources import Request, Source
from cube_ray.prefetch import prefetched
from cube_ray.store.tables import ImageTable, read_labels, vectors_column
from cube_ray.vision.encoders import ImageEncoder
from cube_ray.vision.painting import paint, paint_stored, to_canvas, to_png
from cube_ray.vision.sam.segmenter import Segmenter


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
    encoders: Mapping[Encoder, ImageEncoder],
    tables: Mapping[Source, ImageTable],
    fill: Fill,
    requests: Sequence[Request],
) -> None:
    cv2.setNumThreads(0)  # images are prepared side by side instead
    shards = {each.image.digest: each.labels_shard for each in requests if each.labels_shard}
    painted = (r.image.digest for r in requests if any(source.is_painted for source in r.sources))
    labels = read_labels(shards, painted)

    def paint_segments(request: Request, photograph: np.ndarray) -> np.ndarray:
        return paint_stored(photograph, labels[request.image.digest], fill)

    wanted = [(request.image.row, set(request.sources)) for request in requests]
    for source, vectors in embed_requests(encoders, requests, paint_segments).items():
        encoder = encoders[source.encoder]
        tables[source].write(
            [row for row, sources in wanted if source in sources],
            {"embedding": vectors_column(vectors)},
            describe(encoder.device, encoder.dtype),
        )
