"""A trained decoder as a file: its weights, with all that is needed to use them again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from cube_ray.config import Embedding, Encoder, Segmentation, Training
from cube_ray.config.recipe import Network, Recipe, Target
from cube_ray.config.vision import View
from cube_ray.decoding.features import Shapes
from cube_ray.decoding.models import Blueprint, Decoder
from cube_ray.decoding.networks import SignalShape
from cube_ray.decoding.own_code import OwnCode
from cube_ray.pipeline.trials import Trial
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
    gallery: tuple[tuple[Encoder, View], ...]  # whose targets are joined; none if not aligned
    checkpoints: dict[str, str]  # the digest of each local file that these name
    segmentation: Segmentation
    embedding: Embedding
    training: Training
    width: int
    projects: bool
    # Files that lack the rest have the paper's recipe.
    target: Target = Target()
    network: Network = Network()
    features: Shapes = ()
    code_digest: str | None = None  # of the user's own network
    code_folder: str | None = None
    repetitions: int | None = None  # averaged for each test image, if not all

    @classmethod
    def of(
        cls, trial: Trial, blueprint: Blueprint, input_channels: Sequence[str], width: int
    ) -> "Card":
        cell, cohort, settings = trial.cell, trial.material.cohort, trial.material.settings
        gallery = trial.gallery if cell.part.contrastive else ()
        checkpoints: dict[str, str] = {}
        for each in gallery:
            encoder, keyed = each.source.encoder, each.table.inputs["encoder"]
            checkpoints |= {file: keyed[name] for name, file in encoder.local_files.items()}
            if each.segments and (file := each.segments.settings.checkpoint):
                checkpoints[file] = each.segments.table.inputs["segmentation"]["checkpoint"]
        return cls(
            role=cell.part.role,
            trained_on=trial.trained_on,
            simulated=cohort.simulated,
            input_channels=tuple(input_channels) or cohort.channels,
            channels=cohort.channels,
            times=cohort.times[slice(*cell.samples)],
            sfreq=cohort.sfreq,
            image_column=settings.image_column,
            gallery=tuple(
                dict.fromkeys((each.source.encoder, each.source.view) for each in gallery)
            ),
            checkpoints=checkpoints,
            segmentation=trial.study.segmentation,
            embedding=trial.study.embedding,
            training=trial.recipe.training,
            width=width,
            projects=trial.projects,
            target=trial.recipe.target,
            network=trial.recipe.network,
            features=blueprint.features,
            code_digest=trial.code.digest if trial.code else None,
            code_folder=trial.code.root if trial.code else None,
            repetitions=settings.test_repetitions,
        )

    def blueprint(self, code: OwnCode | None) -> Blueprint:
        recipe = Recipe(self.target, self.network, self.training)
        signals = SignalShape(len(self.channels), len(self.times), self.sfreq)
        return Blueprint(recipe, signals, self.features or ((self.width,),), self.projects, code)


@dataclass(frozen=True)
class TrainedDecoder:
    card: Card
    model: Decoder
    spatial: np.ndarray | None  # the tested participant's whitening or scaling

    def write(self, unit: Unit, **record: Any) -> None:
        arrays = {name: value.cpu().numpy() for name, value in self.model.state_dict().items()}
        if self.spatial is not None:
            arrays[SPATIAL] = self.spatial
        unit.write(arrays, card=self.card.model_dump(mode="json"), **record)

    @classmethod
    def from_stored(
        cls, arrays: Arrays, record: Mapping, device: torch.device, code: OwnCode | None
    ) -> "TrainedDecoder":
        card = Card.model_validate(record["card"])
        model = card.blueprint(code).build()
        model.load_state_dict({k: torch.tensor(v) for k, v in arrays.items() if k != SPATIAL})
        return cls(card, model.to(device), arrays.get(SPATIAL))
