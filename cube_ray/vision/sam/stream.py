"""The image as each prompt's decoder sees it, held as a shared part plus a low-rank part.

Stock SAM gives every prompt its own copy of the embedding, 256 channels x N cells. A prompt only
ever adds a few vectors to it, and LayerNorm only rescales a cell, so the copy always has the form

    X[prompt, :, cell] = scale[prompt, cell]
                         * (base[:, cell] + weights[:, prompt, cell] @ basis[prompt]) + bias

and is never built. `base` and `bias` are the same for all prompts, so they enter only through
tables that are computed once an image.

Shapes: P prompts, H heads, T tokens, D channels a head, C channels, N cells, R the rank.
Large tensors lie as [H, T, P, N], in which both a head and a prompt are a matrix. Products for
either then add into one buffer, with no copy between them.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cube_ray.vision.fusion import fusible

HEADS = 8
# N includes some cells that nothing attends to. Without them, rows lie a power of two apart in
# memory, and evict each other from the cache.
SPARE_CELLS = 16
REAL_CELLS = slice(-SPARE_CELLS)
# Rows of zeros round the rank up to this, since tensor cores want rows of 16 bytes.
RANK_MULTIPLE = {"cpu": 1, "cuda": 8}


class Stream(NamedTuple):
    """A batch of prompts' own part of X."""

    scale: Tensor  # [P, N]
    weights: Tensor  # [R, P, N]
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


def by_prompt(x: Tensor) -> Tensor:
    """[H, T, P, N] or [R, P, N], seen as [P, rows, N]."""
    return x.flatten(0, -3).transpose(0, 1)


def against_table(probes: Tensor, table: Tensor) -> Tensor:
    """Dot products [H, T, P, N] of probes [P, H, T, D] with a shared table [H, D, N]."""
    return (_head_rows(probes, table.dtype) @ table).unflatten(1, (-1, len(probes)))


def over_cells(logits: Tensor) -> Tensor:
    logits[..., -SPARE_CELLS:].fill_(-torch.inf)
    return logits.softmax(-1)


def pool_table(attention: Tensor, table: Tensor) -> Tensor:
    """Sums [P, H, T, D] of a shared table [H, D, N], weighted by attention [H, T, P, N]."""
    return (attention.flatten(1, 2) @ table.mT).view(*attention.shape[:3], -1).permute(2, 0, 1, 3)


def scores(stream: Stream, projection: Projection, probes: Tensor) -> Tensor:
    """Dot products [H, T, P, N] of probes [P, H, T, D] with the projection of X."""
    in_channels = torch.einsum("phtd,hdc->phtc", probes, projection.matrix).flatten(1, 2)
    coupling = (in_channels @ stream.basis.mT).to(stream.weights.dtype)  # [P, H * T, R]
    total = against_table(probes, projection.of_base)
    by_prompt(total).baddbmm_(coupling, by_prompt(stream.weights))
    total.mul_(stream.scale)
    total.flatten(1, 2).baddbmm_(_head_rows(probes, total.dtype), projection.of_bias)
    return total


def pool(stream: Stream, projection: Projection, attention: Tensor) -> Tensor:
    """Means [P, H, T, D] of the projection of X, weighted by `attention`, which is used up."""
    scaled = attention.mul_(stream.scale)
    mixed = (by_prompt(scaled) @ by_prompt(stream.weights).mT).float() @ stream.basis
    own = torch.einsum("phtc,hdc->phtd", mixed.unflatten(1, (HEADS, -1)), projection.matrix)
    return own + pool_table(scaled, projection.of_base) + projection.of_bias.mT


def _head_rows(probes: Tensor, dtype: torch.dtype) -> Tensor:
    return probes.permute(1, 2, 0, 3).flatten(1, 2).to(dtype)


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


def less_last(x: Tensor) -> Tensor:
    """[P, H, T, ...] to [P, H, T - 1, ...]: how each token differs from the last."""
    return x[:, :, :-1] - x[:, :, -1:]


def untouched(prompts: int, base: Tensor, dtype: torch.dtype) -> Stream:
    """Before any prompt has added to `base` [C, N]: of rank 0."""
    channels, cells = base.shape
    scale = base.new_ones(prompts, cells, dtype=dtype)
    return Stream(scale, scale.new_empty(0, prompts, cells), base.new_empty(prompts, 0, channels))


def append(stream: Stream, logits: Tensor, vectors: Tensor, constant: Tensor) -> Stream:
    """Add a constant to every cell, and the vectors [P, H, T, C] that the cell attends to.

    Each head's attention sums to 1, so the last token needs no row: all cells get its vectors,
    and attend to the others' differences. `logits` [H, T - 1, P, N] are such differences too.
    """
    for_all = vectors[:, :, -1].sum(1, keepdim=True) + constant
    basis = torch.cat([for_all, less_last(vectors).flatten(1, 2)], 1)
    rank, total = basis.shape[1], stream.scale.reciprocal()
    padding = -rank % RANK_MULTIPLE[basis.device.type]
    basis = torch.cat([stream.basis, F.pad(basis, (0, 0, 0, padding))], 1)
    weights = logits.new_empty(basis.shape[1], *total.shape)
    earlier, of_all, of_tokens, unused = weights.split([len(stream.weights), 1, rank - 1, padding])
    earlier.copy_(stream.weights)
    of_all.copy_(total)
    _share_out(total, logits, of_tokens.view_as(logits))
    unused.zero_()
    return Stream(stream.scale, weights, basis)


@fusible
def _share_out(total: Tensor, logits: Tensor, shares: Tensor) -> None:
    """Fill `shares` with the softmax over tokens, times `total` [P, N]."""
    peak = logits.amax(1, keepdim=True).clamp(min=0)  # the last token's logit is 0
    powers = (logits - peak).exp_()
    shares.copy_(powers.mul_(total / (powers.sum(1, keepdim=True) + (-peak).exp())))


def normalise(stream: Stream, normaliser: Normaliser, values: list[Tensor]) -> Stream:
    """LayerNorm. `values` [P, H, T, D] are those from which each layer made its part of `basis`."""
    basis, weights, scale = centre(stream.basis, -1), stream.weights, stream.scale.float()
    rank = len(weights) // len(values)
    # |X / scale|^2 = |base|^2 + weights . (2 basis base + (basis basis^T) weights)
    squares = normaliser.base_with_base + 2 * normaliser.base_with_constant / scale
    for layer, table in enumerate(normaliser.base_with_outputs):
        start, stop = layer * rank, (layer + 1) * rank
        gram = basis[:, start:stop] @ basis[:, :stop].mT
        gram[..., :start] *= 2  # for its mirror image, which is not computed
        partner = _rows_against_table(2 * values[layer], table, rank)
        by_prompt(partner).baddbmm_(gram.to(weights.dtype), by_prompt(weights[:stop]))
        squares = squares + _dot(partner, weights[start:stop])
    factor = (scale.square() * squares / basis.shape[-1] + normaliser.norm.eps).rsqrt()
    return Stream((scale * factor).to(weights.dtype), weights, basis * normaliser.norm.weight)


def _rows_against_table(values: Tensor, table: Tensor, rank: int) -> Tensor:
    """Dot products [R, P, N] with a table [H, D, N], for the rows that `append` makes of values."""
    (prompts, heads, tokens, _), cells = values.shape, table.shape[-1]
    rows, used = table.new_empty(rank, prompts, cells), 1 + heads * (tokens - 1)
    torch.mm(values[:, :, -1].flatten(1).to(table.dtype), table.flatten(0, 1), out=rows[0])
    differences = _head_rows(less_last(values), table.dtype)
    torch.bmm(differences, table, out=rows[1:used].view(heads, -1, cells))
    rows[used:].zero_()
    return rows


@fusible
def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0)
