"""The networks that read brain signals: [batch, n_chans, n_times] to [batch, n_outputs]."""

import inspect
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from cube_ray.config.recipe import Recipe, SpatialFilterOptions
from cube_ray.decoding.own_code import OwnCode
from cube_ray.errors import InputError


class SignalShape(NamedTuple):
    n_chans: int
    n_times: int
    sfreq: float | None = None


def build_network(
    signals: SignalShape, n_outputs: int, recipe: Recipe, code: OwnCode | None
) -> nn.Module:
    sizes = {"n_chans": signals.n_chans, "n_times": signals.n_times, "n_outputs": n_outputs}
    kind, options = recipe.network.kind, recipe.network.options
    if kind == "mlp":
        return ResidualMlp(**sizes, dropout=recipe.training.dropout)
    if kind == "spatial_filters":
        return SpatialFilters(**sizes, options=SpatialFilterOptions.model_validate(options))
    assert code
    own = code.load(kind)
    if not (inspect.isclass(own) and issubclass(own, nn.Module)):
        raise InputError(f"`decoder.kind`: {kind} is not a subclass of torch.nn.Module.")
    rate = {"sfreq": signals.sfreq} if "sfreq" in inspect.signature(own).parameters else {}
    return own(**sizes, **rate, **options)


class ResidualMlp(nn.Module):
    """The paper's decoder."""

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


class SpatialFilters(nn.Module):
    """Visual Blur Perception's decoder: weighted sums of channels, and one MLP over their time."""

    def __init__(
        self, n_chans: int, n_times: int, n_outputs: int, options: SpatialFilterOptions
    ) -> None:
        super().__init__()
        self.non_negative = options.non_negative
        self.filters = nn.Linear(n_chans, options.filters, bias=False)
        self.norm = nn.BatchNorm1d(options.filters) if options.batch_norm else nn.Identity()
        self.temporal = nn.Sequential(
            *(nn.Linear(n_times, options.width), nn.ELU(), nn.Dropout(0.25)),
            *(nn.Linear(options.width, options.width), nn.ELU(), nn.Dropout(0.65)),
        )
        self.output = nn.Linear(options.filters * options.width, n_outputs)

    def forward(self, signals: Tensor) -> Tensor:
        weights = self.filters.weight.abs() if self.non_negative else self.filters.weight
        # Expanded, or matmul would fold the batch into one product by transposing all signals.
        sources = weights.expand(len(signals), -1, -1).bmm(signals)
        return self.output(self.temporal(self.norm(sources)).flatten(1))
