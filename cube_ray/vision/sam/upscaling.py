"""From the final stream to mask logits. Shapes are named in stream.py.

Each of SAM's two 2 x 2 transposed convolutions is a matrix product that turns one position into
four, so a cell's 4 x 4 logits depend on that cell alone.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from segment_anything.modeling import MaskDecoder
from torch import Tensor

from cube_ray.vision.kernels import linear
from cube_ray.vision.sam.mask_decoder import Decoded, ImageTables
from cube_ray.vision.sam.stream import REAL_CELLS, by_prompt, centre


class Upscaler(NamedTuple):
    first: Tensor  # [C, 4 * 64]
    first_of_base: Tensor  # [N, 4 * 64]
    first_of_bias: Tensor  # [4 * 64]
    gain: Tensor
    shift: Tensor
    eps: float
    second: Tensor  # [4 * 32, 64]
    second_bias: Tensor


def plan_upscaler(decoder: MaskDecoder, tables: ImageTables, dtype: torch.dtype) -> Upscaler:
    first, norm, _, second, _ = decoder.output_upscaling
    # Centred here, once, the norm that follows has no mean to remove.
    matrix, bias = centre(first.weight.permute(0, 2, 3, 1), -1).flatten(1), centre(first.bias, 0)
    return Upscaler(
        first=matrix,
        first_of_base=(tables.base.T @ matrix).to(dtype),
        first_of_bias=(tables.bias[:, 0] @ matrix + bias.repeat(4)).to(dtype),
        gain=norm.weight.to(dtype),
        shift=norm.bias.to(dtype),
        eps=norm.eps,
        second=second.weight.permute(2, 3, 1, 0).flatten(0, 2).to(dtype).contiguous(),
        second_bias=second.bias.repeat(4).to(dtype),
    )


def upscale(upscaler: Upscaler, decoded: Decoded, cells: Tensor | slice = REAL_CELLS) -> Tensor:
    """Mask logits [P, 3, cells, 16], of all cells or of some."""
    scale, weights, basis = decoded.stream
    own = (basis @ upscaler.first).to(weights.dtype)
    x = torch.baddbmm(upscaler.first_of_base[cells], by_prompt(weights[..., cells]).mT, own)
    x = torch.addcmul(upscaler.first_of_bias, x, scale[:, cells, None], out=x).view(-1, 64)
    variance = torch.linalg.vector_norm(x, dim=1, keepdim=True).float().square() / 64
    x.mul_((variance + upscaler.eps).rsqrt().to(x.dtype))
    torch.addcmul(upscaler.shift, x, upscaler.gain, out=x)
    x = linear(F.gelu(x), upscaler.second, upscaler.second_bias, "gelu")
    x, readouts = x.view(len(scale), -1, 32), decoded.readouts.to(x.dtype)
    # One product, in the order that each library takes without copying x.
    logits = (x @ readouts.mT).mT if x.is_cpu and x.itemsize == 2 else readouts @ x.mT
    return logits.unflatten(2, (-1, 16))


def as_pictures(logits: Tensor) -> Tensor:
    """[masks, N, 16] to [masks, 4 * grid, 4 * grid]."""
    grid = math.isqrt(logits.shape[1])
    # Row and column of the cell, of the first convolution's 2 x 2, and of the second's.
    nested = logits.view(-1, grid, grid, 2, 2, 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
    return nested.reshape(-1, 4 * grid, 4 * grid)
