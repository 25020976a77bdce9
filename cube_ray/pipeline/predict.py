"""Trained decoders, applied to new recordings and candidate images. It needs no Ray."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
import torch

from cube_ray.colours import COLOURS
from cube_ray.config import Encoder, Segmentation
from cube_ray.config.base import Precision, resolve_location
from cube_ray.config.vision import SEGMENT_VIEWS, View
from cube_ray.data.image_folder import ImageFolder
from cube_ray.data.new_epochs import read_new_epochs
from cube_ray.decoding.inference import apply_decoder, join_embeddings
from cube_ray.devices import best_device
from cube_ray.errors import InputError
from cube_ray.pipeline.decoder_files import Card, TrainedDecoder
from cube_ray.pipeline.inventory import Image, Inventory
from cube_ray.pipeline.progress import progress
from cube_ray.store.digests import digest_of_file
from cube_ray.store.units import read_unit
from cube_ray.vision.encoders import ImageEncoder
from cube_ray.vision.painting import paint, to_canvas
from cube_ray.vision.sam.segmenter import Segmenter
from cube_ray.vision.views import make_views

if TYPE_CHECKING:
    import mne

Model = TypeVar("Model", Encoder, Segmentation)


def load_decoder(file: str | Path) -> TrainedDecoder:
    """Read one of the files in a store's `decoders/`."""
    try:
        return TrainedDecoder.from_stored(*read_unit(resolve_location(str(file))), best_device())
    except (OSError, ValueError, KeyError):
        raise InputError(
            f"{file} is missing, damaged or not a decoder. A report's decoders.csv lists the files."
        ) from None


def predict(
    decoders: Sequence[str | Path],
    epochs: "str | Path | mne.BaseEpochs",
    images: str | Path | None = None,
    *,
    average: bool = True,
    top: int = 5,
    checkpoints: Sequence[str | Path] = (),
) -> pd.DataFrame:
    """Rank `images`, and give each colour's probability, for each recording in `epochs`.

    The decoders' similarities are added, so an image and a colour decoder together are CUBE.
    With `average`, a row is the mean of an image's repetitions, as in a study; otherwise a trial.
    `checkpoints` are the study's local SAM or encoder weights, if they have moved.
    """
    if len({resolve_location(str(file)) for file in decoders}) < max(1, len(decoders)):
        raise InputError("Name each decoder's file once. A report's decoders.csv lists them.")
    loaded = [load_decoder(file) for file in decoders]
    source = str(epochs) if isinstance(epochs, str | Path) else epochs
    recordings = [_read(decoder, source, average) for decoder in loaded]
    ranks_images = images is not None and any(decoder.card.gallery for decoder in loaded)
    if top < 1:
        raise InputError("`top` must be 1 or more.")
    if not ranks_images and not any(decoder.card.projects for decoder in loaded):
        raise InputError("These decoders give no colours, so give a folder of images to rank.")
    folder = ImageFolder(resolve_location(str(images))) if ranks_images else None
    candidates = list(Inventory(None).images(folder.images).values()) if folder else []
    gallery = _Gallery(candidates, [resolve_location(str(file)) for file in checkpoints])
    outputs = [
        apply_decoder(decoder.model, signals, gallery.for_card(decoder.card))
        for decoder, (signals, _) in zip(loaded, recordings, strict=True)
    ]

    signals, shown = recordings[0]
    if shown and folder:  # under the candidates' names, so that the columns can be compared
        fits = [folder.matches(reference) for reference in shown]
        shown = tuple(n[0] if len(n) == 1 else as_is for n, as_is in zip(fits, shown, strict=True))
    table = pd.DataFrame({"recording": range(len(signals)), "shown": shown})
    if ranks_images:
        similarity = np.sum([each["similarity"] for each in outputs if "similarity" in each], 0)
        table = table.join(_ranking(similarity, [image.name for image in candidates], top))
    if colours := [each["colours"] for each in outputs if "colours" in each]:
        table[list(COLOURS)] = np.mean(colours, axis=0)
    return table.assign(simulated=any(decoder.card.simulated for decoder in loaded))


def _read(
    decoder: TrainedDecoder, source: "str | mne.BaseEpochs", average: bool
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    card = decoder.card
    cut = (card.input_channels, card.times, card.sfreq)
    return read_new_epochs(source, *cut, decoder.spatial, average, card.image_column)


def _ranking(similarity: np.ndarray, names: Sequence[str], top: int) -> pd.DataFrame:
    best = np.argsort(-similarity, axis=1, kind="stable")[:, :top]
    columns = {}
    for rank, chosen in enumerate(best.T, 1):
        columns[f"image_{rank}"] = np.array(names)[chosen]
        columns[f"similarity_{rank}"] = similarity[np.arange(len(chosen)), chosen]
    return pd.DataFrame(columns)


class _Gallery:
    """The candidates' embeddings, made as a study makes them."""

    def __init__(self, images: Sequence[Image], checkpoints: Sequence[str]) -> None:
        self._images, self._checkpoints, self._digest = images, checkpoints, cache(digest_of_file)
        self._encoder, self._segmenter = cache(ImageEncoder.load), cache(Segmenter.load)
        self._embeddings = cache(self._embed)

    def for_card(self, card: Card) -> torch.Tensor | None:
        if not card.gallery or not self._images:
            return None
        settings = (card.embedding.precision, self._with_checkpoint(card.segmentation, card))
        sources = [(self._with_checkpoint(encoder, card), view) for encoder, view in card.gallery]
        return join_embeddings([self._embeddings(*source, *settings) for source in sources])

    def _with_checkpoint(self, model: Model, card: Card) -> Model:
        """Weights are known by their content. Others would load as well, and rank at random."""
        if model.checkpoint is None or model.checkpoint not in card.checkpoints:
            return model
        for file in (*self._checkpoints, model.checkpoint):
            if Path(file).is_file() and self._digest(file) == card.checkpoints[model.checkpoint]:
                return model.model_copy(update={"checkpoint": file})
        raise InputError(
            f"The decoder was trained with the weights then at {model.checkpoint}, which have "
            "moved or changed. Give that file with --checkpoint."
        )

    def _embed(
        self, encoder: Encoder, view: View, precision: Precision, segmentation: Segmentation
    ) -> torch.Tensor:
        model = self._encoder(encoder, precision)

        def make_view(image: Image) -> np.ndarray:
            photograph, painted = image.read(), None
            if view in SEGMENT_VIEWS:
                canvas = to_canvas(photograph)
                painted = paint(canvas, self._segmenter(segmentation)(canvas), segmentation.fill)
            advance(1)
            return make_views(photograph, painted, [view], model.size)[view]

        with progress(f"Embedding {view} with {encoder.name}", len(self._images)) as advance:
            starts = range(0, len(self._images), model.batch_size)
            batches = (self._images[start : start + model.batch_size] for start in starts)
            return torch.cat([model([make_view(image) for image in batch]) for batch in batches])
