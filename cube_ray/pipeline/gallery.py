"""Candidate images for trained decoders, embedded as a study embeds them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from cube_ray.config import Encoder, Segmentation
from cube_ray.decoding.features import Features
from cube_ray.decoding.inference import embed_gallery
from cube_ray.errors import InputError
from cube_ray.pipeline.decoder_files import Card, TrainedDecoder
from cube_ray.pipeline.embedding_pass import embed_requests
from cube_ray.pipeline.inventory import Image
from cube_ray.pipeline.progress import progress
from cube_ray.pipeline.sources import Request, sources_for
from cube_ray.store.digests import digest_of_file
from cube_ray.vision.encoders import ImageEncoder
from cube_ray.vision.painting import paint_stored, to_canvas, to_png
from cube_ray.vision.sam.segmenter import Segmenter

Model = TypeVar("Model", Encoder, Segmentation)
IMAGES_AT_ONCE = 64


class Gallery:
    """`checkpoints` are local weights, if they are no longer where a decoder's card says."""

    def __init__(self, images: Sequence[Image], checkpoints: Sequence[str]) -> None:
        self._images, self._checkpoints, self._digest = images, checkpoints, cache(digest_of_file)
        self._encoder, self._segmenter = cache(ImageEncoder.load), cache(Segmenter.load)
        self._labels = cache(self._segment)

    def for_decoder(self, decoder: TrainedDecoder) -> torch.Tensor | None:
        card = decoder.card
        if not card.gallery or not self._images:
            return None
        shown = [(self._located(encoder, card), view) for encoder, view in card.gallery]
        sources = tuple(source for each in shown for source in sources_for(card.target, *each))
        encoders = {each: self._encoder(each, card.embedding.precision) for each, _ in shown}
        settings = self._located(card.segmentation, card)
        is_painted = any(source.is_painted for source in sources)

        def embed(images: Sequence[Image]) -> torch.Tensor:
            labels = {image: self._labels(image, settings) for image in images if is_painted}

            def painter(request: Request, photograph: np.ndarray) -> np.ndarray:
                return paint_stored(photograph, labels[request.image], settings.fill)

            found = embed_requests(
                encoders, [Request(each, sources, None) for each in images], painter
            )
            features = Features(
                [[torch.from_numpy(found[s]) for s in sources]], decoder.model.device
            )
            advance(len(images))
            return embed_gallery(decoder.model, features, torch.arange(len(images)))

        with progress(f"Embedding for the {card.role} decoder", len(self._images)) as advance:
            starts = range(0, len(self._images), IMAGES_AT_ONCE)
            return torch.cat([embed(self._images[n : n + IMAGES_AT_ONCE]) for n in starts])

    def _segment(self, image: Image, settings: Segmentation) -> bytes:
        return to_png(self._segmenter(settings)(to_canvas(image.read())))

    def _located(self, model: Model, card: Card) -> Model:
        """Weights are known by their content. Others would load as well, and rank at random."""
        files = {
            name: file for name, file in model if isinstance(file, str) and file in card.checkpoints
        }
        return model.model_copy(update={name: self._find(f, card) for name, f in files.items()})

    def _find(self, original: str, card: Card) -> str:
        for file in (*self._checkpoints, original):
            if Path(file).is_file() and self._digest(file) == card.checkpoints[original]:
                return file
        raise InputError(
            f"The decoder was trained with the weights then at {original}, which have "
            "moved or changed. Give that file with --checkpoint."
        )
