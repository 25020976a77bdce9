"""All that one training learns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cube_ray.colours import COLOURS
from cube_ray.config.recipe import Recipe
from cube_ray.decoding.features import Shapes
from cube_ray.decoding.networks import SignalShape, build_network
from cube_ray.decoding.own_code import OwnCode
from cube_ray.decoding.targets import TargetModel


@dataclass(frozen=True)
class Blueprint:
    """All that is needed to build a decoder, to train it or to load its weights."""

    recipe: Recipe
    signals: SignalShape
    features: Shapes
    projects: bool
    code: OwnCode | None = None

    def build(self) -> "Decoder":
        return (RidgeDecoder if self.recipe.network.is_ridge else GradientDecoder)(self)


class Decoder(nn.Module):
    """Called on signals, it gives their embedding [batch, width], not normalised, and colour
    logits [batch, 13] or None. `target` gives the images' unit vectors, from their features."""

    target: TargetModel

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def embed_images(self, features: Sequence[Tensor]) -> Tensor:
        return self.target(features)


class GradientDecoder(Decoder):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        recipe = blueprint.recipe
        self.target = TargetModel(recipe.target, blueprint.features)
        width = self.target.width
        self.network = build_network(blueprint.signals, width, recipe, blueprint.code)
        self.logit_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))
        hidden = recipe.training.projector
        self.projector = colour_projector(width, hidden) if blueprint.projects else None

    def forward(self, signals: Tensor) -> tuple[Tensor, Tensor | None]:
        embedding = self.network(signals)
        return embedding, self.projector(embedding) if self.projector else None


class RidgeDecoder(Decoder):
    centre: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.target = TargetModel(blueprint.recipe.target, blueprint.features)
        inputs = blueprint.signals.n_chans * blueprint.signals.n_times
        self.register_buffer("centre", torch.zeros(self.target.width))
        self.network = nn.Linear(inputs, self.target.width)
        self.projector = nn.Linear(inputs, len(COLOURS)) if blueprint.projects else None

    def forward(self, signals: Tensor) -> tuple[Tensor, Tensor | None]:
        x = signals.flatten(1)
        return self.network(x), self.projector(x).logit(eps=1e-6) if self.projector else None

    def embed_images(self, features: Sequence[Tensor]) -> Tensor:
        # Shrunk towards the mean embedding, every prediction would favour the same few images.
        return F.normalize(self.target(features) - self.centre)


def colour_projector(width: int, hidden: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([width, *hidden, len(COLOURS)]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])
