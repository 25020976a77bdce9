"""Trained decoders, applied to new recordings and candidate images. It needs no Ray."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cube_ray.colours import COLOURS
from cube_ray.config.base import resolve_location
from cube_ray.data.image_folder import ImageFolder
from cube_ray.data.new_epochs import read_new_epochs
from cube_ray.decoding.inference import apply_decoder
from cube_ray.decoding.own_code import OwnCode, find_code
from cube_ray.devices import best_device
from cube_ray.errors import InputError
from cube_ray.pipeline.decoder_files import Card, TrainedDecoder
from cube_ray.pipeline.gallery import Gallery
from cube_ray.pipeline.inventory import Inventory
from cube_ray.store.units import read_unit

if TYPE_CHECKING:
    import mne


Given = str | Path | TrainedDecoder


def load_decoder(file: str | Path, modules: str | Path | None = None) -> TrainedDecoder:
    """Read one of the files in a store's `decoders/`. `modules` is as in `predict`."""
    try:
        arrays, record = read_unit(resolve_location(str(file)))
        card = Card.model_validate(record["card"])
    except (OSError, ValueError, KeyError):
        raise InputError(
            f"{file} is missing, damaged or not a decoder. A report's decoders.csv lists the files."
        ) from None
    code = _own_code(card, modules) if card.network.is_own else None
    return TrainedDecoder.from_stored(arrays, record, best_device(), code)


def _own_code(card: Card, modules: str | Path | None) -> OwnCode:
    """Other code could load the same weights, and compute something else."""
    code = find_code(
        card.network.kind, resolve_location(str(modules)) if modules else card.code_folder
    )
    if code.digest != card.code_digest:
        raise InputError(
            f"{card.network.kind}, in {code.root}, has changed since this decoder was trained. "
            "Give the folder of that version with --modules, or run the study again."
        )
    return code


def predict(
    decoders: Given | Sequence[Given],
    epochs: "str | Path | mne.BaseEpochs",
    images: str | Path | None = None,
    *,
    average: bool = True,
    top: int = 5,
    checkpoints: Sequence[str | Path] = (),
    modules: str | Path | None = None,
) -> pd.DataFrame:
    """Rank `images`, and give each colour's probability, for each recording in `epochs`.

    The decoders' similarities are added, so an image and a colour decoder together are CUBE.
    With `average`, a row is the mean of an image's repetitions, as in a study; otherwise a trial.
    `checkpoints` are the study's local SAM or encoder weights, if they have moved, and `modules`
    the folder of your own network's code, likewise.
    """
    loaded = _load_all([decoders] if isinstance(decoders, Given) else decoders, modules)
    source = str(epochs) if isinstance(epochs, str | Path) else epochs
    recordings = [_read(decoder, source, average) for decoder in loaded]
    ranks_images = images is not None and any(decoder.card.gallery for decoder in loaded)
    if top < 1:
        raise InputError("`top` must be 1 or more.")
    if not ranks_images and not any(decoder.card.projects for decoder in loaded):
        raise InputError("These decoders give no colours, so give a folder of images to rank.")
    folder = ImageFolder(resolve_location(str(images))) if ranks_images else None
    candidates = list(Inventory(None).images(folder.images).values()) if folder else []
    gallery = Gallery(candidates, [resolve_location(str(file)) for file in checkpoints])
    outputs = [
        apply_decoder(decoder.model, signals, gallery.for_decoder(decoder))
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


def _load_all(given: Sequence[Given], modules: str | Path | None) -> list[TrainedDecoder]:
    distinct = {id(e) if isinstance(e, TrainedDecoder) else resolve_location(str(e)) for e in given}
    if len(distinct) < max(1, len(given)):
        raise InputError("Name each decoder's file once. A report's decoders.csv lists them.")
    return [e if isinstance(e, TrainedDecoder) else load_decoder(e, modules) for e in given]


def _read(
    decoder: TrainedDecoder, source: "str | mne.BaseEpochs", average: bool
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    card = decoder.card
    cut = (card.input_channels, card.times, card.sfreq)
    return read_new_epochs(
        source, *cut, decoder.spatial, average, card.image_column, card.repetitions
    )


def _ranking(similarity: np.ndarray, names: Sequence[str], top: int) -> pd.DataFrame:
    best = np.argsort(-similarity, axis=1, kind="stable")[:, :top]
    columns = {}
    for rank, chosen in enumerate(best.T, 1):
        columns[f"image_{rank}"] = np.array(names)[chosen]
        columns[f"similarity_{rank}"] = similarity[np.arange(len(chosen)), chosen]
    return pd.DataFrame(columns)
