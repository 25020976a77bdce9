"""The image as each prompt's decoder sees it, held as a shared part plus a low-rank part.

Stock SAM gives every prompt its own copy of the embedding, 256 channels x N cells. A prompt only
ever adds a few vectors to it, and LayerNorm only rescales a cell, so the copy always has the form

    X[prompt, :, cell] = scale[prompt, cell] * base[:, cell]
                         + weights[prompt, :, cell] @ basis[prompt] + bias

and is never built. `base` and `bias` are the same for all prompts, so they enter only through
tables that are computed once an image.

Shapes: P prompts, H heads, T tokens, D channels a head, C channels, N cells, R the rank.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

HEADS = 8


class Stream(NamedTuple):
    """A batch of prompts' own part of X."""

    scale: Tensor  # [P, 1, N]
    weights: Tensor  # [P, R, N]
    basis: Tensor  # [P, R, C]


class Projection(NamedTuple):
    """A linear layer, applied ahead of time to the shared part of X."""

    matrix: Tensor  # [H, D, C]
    of_base: Tensor  # [H, D, N]
    of_bias: Tensor  # [H, D, N], or [H, D, 1] where no position is added


def project(layer: nn.Linear, base: Tensor, bias: Tensor, dtype: torch.dtype) -> Projection:
    """`base` is [C, N]; `bias` is [C, 1], or [C, N] with positions added."""
    of_bias = layer.weight @ bias + layer.bias[:, None]
    return Projection(
        matrix=by_head(layer.weight),
        of_base=by_head(layer.weight @ base).to(dtype),
        of_bias=by_head(of_bias).to(dtype),
    )


def project_keys(layer: nn.Linear, base: Tensor, bias: Tensor, dtype: torch.dtype) -> Projection:
    """`project`, less what all cells have in common, which a softmax over cells ignores.

    SAM's scores carry an offset of several thousand. Left in, it would use up all of bfloat16.
    """
    of_bias = by_head(layer.weight @ centre(bias, 1)).to(dtype)
    return Projection(by_head(layer.weight), by_head(layer.weight @ base).to(dtype), of_bias)


def by_head(rows: Tensor) -> Tensor:
    return rows.unflatten(0, (HEADS, -1))


def against_table(probes: Tensor, table: Tensor) -> Tensor:
    """Dot products [P, H, T, N] of probes [P, H, T, D] with a shared table [H, D, N]."""
    rows = probes.transpose(0, 1).flatten(1, 2).to(table.dtype)  # one product a head, not a prompt
    return (rows @ table).unflatten(1, (len(probes), -1)).transpose(0, 1)


def scores(stream: Stream, projection: Projection, probes: Tensor) -> Tensor:
    """Dot products [P, H, T, N] of probes [P, H, T, D] with the projection of X."""
    in_channels = torch.einsum("phtd,hdc->phtc", probes, projection.matrix).flatten(1, 2)
    coupling = (in_channels @ stream.basis.mT).to(stream.weights.dtype)  # [P, H * T, R]
    total = (coupling @ stream.weights).unflatten(1, (HEADS, -1))
    total.addcmul_(against_table(probes, projection.of_base), stream.scale[:, None])
    return total.add_(against_table(probes, projection.of_bias))


def pool(stream: Stream, projection: Projection, attention: Tensor) -> Tensor:
    """Means [P, H, T, D] of the projection of X, weighted by attention [P, H, T, N]."""
    mixed = (attention.flatten(1, 2) @ stream.weights.mT).float() @ stream.basis  # [P, H * T, C]
    own = torch.einsum("phtc,hdc->phtd", mixed.unflatten(1, (HEADS, -1)), projection.matrix)
    scaled = (attention * stream.scale[:, None]).transpose(0, 1).flatten(1, 2)  # [H, P * T, N]
    shared = (scaled @ projection.of_base.mT).unflatten(1, (len(attention), -1)).transpose(0, 1)
    return own + shared + projection.of_bias.mT


def centre(x: Tensor, dim: int) -> Tensor:
    return x - x.mean(dim, keepdim=True)


class Normaliser(NamedTuple):
    """What LayerNorm needs to know of the shared part of X to find each cell's variance."""

    norm: nn.LayerNorm
    constant: Tensor  # [C]: the biases that precede the norm, centred
    base_with_base: Tensor  # [N]: squared length of the centred base
    base_with_constant: Tensor  # [N]
    base_with_outputs: tuple[Tensor, ...]  # [H, D, N] for each layer's output matrix so far


def plan_normaliser(
    norm: nn.LayerNorm, base: Tensor, constant: Tensor, outputs: list[Tensor], dtype: torch.dtype
) -> Normaliser:
    """`outputs` holds, for each layer so far, the matrix [H * D, C] from its values to `basis`."""
    base, constant = centre(base, 0), centre(constant, 0)
    overlaps = tuple(by_head(output @ base).to(dtype) for output in outputs)
    return Normaliser(norm, constant, base.square().sum(0), constant @ base, overlaps)


def append(stream: Stream | None, attention: Tensor, vectors: Tensor, constant: Tensor) -> Stream:
    """Add attention [P, H, T, N] times vectors [P, H, T, C], and a constant, to every cell."""
    # Each head's attention sums to 1 in every cell, so the constant can ride on the vectors.
    weights, basis = attention.flatten(1, 2), vectors.flatten(1, 2) + constant / HEADS
    if stream is None:
        return Stream(torch.ones_like(weights[:, :1]), weights, basis)
    return Stream(
        stream.scale, torch.cat([stream.weights, weights], 1), torch.cat([stream.basis, basis], 1)
    )


def normalise(stream: Stream, normaliser: Normaliser, values: list[Tensor]) -> Stream:
    """LayerNorm. `values` [P, H, T, D] are those from which each layer made its part of `basis`."""
    basis = centre(stream.basis, -1)
    # |X|^2 = scale^2 |base|^2 + weights . (2 scale (basis base) + (basis basis^T) weights)
    partner = (basis @ basis.mT).to(stream.weights.dtype) @ stream.weights
    by_layer = partner.unflatten(1, (len(values), HEADS, -1))
    for layer, table in enumerate(normaliser.base_with_outputs):
        by_layer[:, layer].addcmul_(against_table(2 * values[layer], table), stream.scale[:, None])
    scale = stream.scale.float()
    squares = partner.mul_(stream.weights).sum(1, keepdim=True) + scale * (
        scale * normaliser.base_with_base + 2 * normaliser.base_with_constant
    )
    factor = (squares / basis.shape[-1] + normaliser.norm.eps).rsqrt()
    dtype = stream.weights.dtype
    return Stream(
        (scale * factor).to(dtype),
        stream.weights * factor.to(dtype),
        basis * normaliser.norm.weight,
    )
