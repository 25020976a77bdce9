"""Images through encoders: each is decoded once, and each view passes an encoder once."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import islice

import numpy as np
import torch

from cube_ray.config import Encoder
from cube_ray.config.vision import Readout, View
from cube_ray.errors import WorkFailed
from cube_ray.pipeline.sources import Request, Source
from cube_ray.prefetch import prefetched
from cube_ray.vision.encoders import ImageEncoder
from cube_ray.vision.views import blur, make_views

Painter = Callable[[Request, np.ndarray], np.ndarray]  # from a photograph to its colour segments


def embed_requests(
    encoders: Mapping[Encoder, ImageEncoder], requests: Sequence[Request], painter: Painter
) -> dict[Source, np.ndarray]:
    """For each source, a row for each of the requests that ask for it."""
    batch_size = next(iter(encoders.values())).batch_size
    prepare = partial(_make_pictures, encoders, painter)
    prepared = prefetched(prepare, requests, torch.get_num_threads(), ahead=2 * batch_size)
    found = defaultdict(list)
    while batch := list(islice(prepared, batch_size)):
        for source, rows in _encode(encoders, batch).items():
            found[source].append(rows.cpu() if source.readout.grid else rows)
    vectors = {source: torch.cat(found.pop(source)).cpu().numpy() for source in list(found)}
    for source in vectors:
        if not np.isfinite(vectors[source]).all():
            raise WorkFailed(f"{source.name} is not finite; try `embedding.precision: float32`")
    return vectors


def _make_pictures(
    encoders: Mapping[Encoder, ImageEncoder], painter: Painter, request: Request
) -> dict[Source, np.ndarray]:
    """Encoders with one input size share the same pictures."""
    photograph, sources = request.image.read(), request.sources
    painted = painter(request, photograph) if any(s.is_painted for s in sources) else None
    sizes = [encoders[source.encoder].size for source in sources]
    views = {
        size: make_views(photograph, painted, {source.view for source in sources}, size)
        for size in set(sizes)
    }

    @cache
    def picture(size: int, view: View, kernel: int) -> np.ndarray:
        return blur(views[size][view], kernel)

    return {s: picture(size, s.view, s.blur) for s, size in zip(sources, sizes, strict=True)}


def _encode(
    encoders: Mapping[Encoder, ImageEncoder], batch: Sequence[Mapping[Source, np.ndarray]]
) -> dict[Source, torch.Tensor]:
    passes: dict[Source, dict[Source, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, pictures in enumerate(batch):
        for source in pictures:
            passes[source._replace(readout=Readout())][source].append(place)
    found = {}
    for shown, wanted in passes.items():
        inputs = {place: batch[place][source] for source in wanted for place in wanted[source]}
        order = sorted(inputs)
        readouts = [source.readout for source in wanted]
        outputs = encoders[shown.encoder].read([inputs[place] for place in order], readouts)
        for source, places in wanted.items():
            rows = outputs[source.readout]
            found[source] = rows if places == order else rows[[*map(order.index, places)]]
    return found
