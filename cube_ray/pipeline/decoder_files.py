"""A trained decoder as a file: its weights, with all that is needed to use them again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import BaseModel

from cube_ray.config import Embedding, Encoder, Segmentation, Training
from cube_ray.config.vision import View
from cube_ray.decoding.models import Decoder
from cube_ray.store.units import Arrays, Unit

SPATIAL = "preprocessing.spatial"


class Card(BaseModel, frozen=True):
    """What a decoder reads, and what its output is to be compared with."""

    role: str
    trained_on: tuple[str, ...]
    simulated: bool
    input_channels: tuple[str, ...]
    channels: tuple[str, ...]  # after the spatial transform, if there is one
    times: tuple[float, ...]
    sfreq: float
    image_column: str
    gallery: tuple[tuple[Encoder, View], ...]  # embeddings that are joined; none if not aligned
    checkpoints: dict[str, str]  # the digest of each local weights file that these name
    segmentation: Segmentation
    embedding: Embedding
    training: Training
    width: int
    projects: bool


@dataclass(frozen=True)
class TrainedDecoder:
    card: Card
    model: Decoder
    spatial: np.ndarray | None  # the tested participant's whitening or scaling

    def write(self, unit: Unit, losses: Sequence[float], made_on: Mapping[str, str]) -> None:
        arrays = {name: value.cpu().numpy() for name, value in self.model.state_dict().items()}
        if self.spatial is not None:
            arrays[SPATIAL] = self.spatial
        unit.write(arrays, card=self.card.model_dump(mode="json"), losses=losses, **made_on)

    @classmethod
    def from_stored(cls, arrays: Arrays, record: Mapping, device: torch.device) -> "TrainedDecoder":
        card = Card.model_validate(record["card"])
        shape = (len(card.channels), len(card.times), card.width)
        model = Decoder(*shape, card.training, projects=card.projects)
        model.load_state_dict({k: torch.tensor(v) for k, v in arrays.items() if k != SPATIAL})
        return cls(card, model.to(device), arrays.get(SPATIAL))
