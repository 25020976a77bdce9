"""The networks that read brain signals."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cube_ray.colours import COLOURS
from cube_ray.config import Training


class ResidualMlp(nn.Module):
    """The paper's decoder: signals [batch, n_chans, n_times] to [batch, n_outputs]."""

    def __init__(self, n_chans: int, n_times: int, n_outputs: int, dropout: float) -> None:
        super().__init__()
        self.input = nn.Linear(n_chans * n_times, n_outputs)
        self.residual = nn.Linear(n_outputs, n_outputs)
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(n_outputs)

    def forward(self, signals: Tensor) -> Tensor:
        x, weight = signals.flatten(1), self.input.weight
        if x.is_cuda and (spare := -x.shape[1] % 8):  # tensor cores want rows of 16 bytes
            x, weight = F.pad(x, (0, spare)), F.pad(weight.to(x.dtype), (0, spare))
        u = F.linear(x, weight, self.input.bias)
        return self.norm(u + self.dropout(self.residual(F.gelu(u))))


def colour_projector(width: int, hidden: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([width, *hidden, len(COLOURS)]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class Decoder(nn.Module):
    """All that one training learns."""

    def __init__(
        self, n_chans: int, n_times: int, width: int, settings: Training, *, projects: bool
    ) -> None:
        super().__init__()
        self.network = ResidualMlp(n_chans, n_times, width, settings.dropout)
        self.logit_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))
        self.projector = colour_projector(width, settings.projector) if projects else None

    def forward(self, signals: Tensor) -> tuple[Tensor, Tensor | None]:
        """The embedding [batch, width], not normalised, and the colour logits [batch, 13]."""
        embedding = self.network(signals)
        return embedding, self.projector(embedding) if self.projector else None
