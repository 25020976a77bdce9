"""From the final stream to mask logits. Shapes are named in stream.py.

Each of SAM's two 2 x 2 transposed convolutions is a matrix product that turns one position into
four, so a cell's 4 x 4 logits depend on that cell alone. Cells stay the last axis throughout, so
that every sum over channels adds whole rows.
"""

from typing import NamedTuple

import torch
from segment_anything.modeling import MaskDecoder
from torch import Tensor

from cube_ray.vision.fusion import fusible
from cube_ray.vision.kernels import few_rows_times, gelu, times
from cube_ray.vision.sam.mask_decoder import Decoded, ImageTables
from cube_ray.vision.sam.stream import by_prompt, centre


class Upscaler(NamedTuple):
    first: Tensor  # [C, 64 * 4]
    first_of_base: Tensor  # [64, 4, N]
    first_of_bias: Tensor  # [64, 4, 1]
    gain: Tensor  # [64, 1, 1]
    shift: Tensor
    eps: float
    second: Tensor  # [4 * 32, 64]
    second_bias: Tensor  # [32, 1]


class Masks(NamedTuple):
    """A batch of prompts' masks, not yet upscaled."""

    scale: Tensor  # [P, N]
    weights: Tensor  # [R, P, N]
    first_of_basis: Tensor  # [P, R, 64 * 4]
    readouts: Tensor  # [P, 3, 32]

    def of(self, prompts: Tensor) -> "Masks":
        scale, weights = self.scale[prompts], self.weights.index_select(1, prompts)
        return Masks(scale, weights, self.first_of_basis[prompts], self.readouts[prompts])


def plan_upscaler(decoder: MaskDecoder, tables: ImageTables, dtype: torch.dtype) -> Upscaler:
    first, norm, _, second, _ = decoder.output_upscaling
    # Centred here, once, the norm that follows has no mean to remove.
    matrix, bias = centre(first.weight, 1).flatten(1), centre(first.bias, 0)[:, None, None]
    return Upscaler(
        first=matrix,
        first_of_base=(matrix.T @ tables.base).unflatten(0, (-1, 4)).to(dtype),
        first_of_bias=((matrix.T @ tables.bias).view(-1, 4, 1) + bias).to(dtype),
        gain=norm.weight[:, None, None].to(dtype),
        shift=norm.bias[:, None, None].to(dtype),
        eps=norm.eps,
        second=second.weight.permute(2, 3, 1, 0).flatten(0, 2).to(dtype).contiguous(),
        second_bias=second.bias[:, None].to(dtype),
    )


def masks_of(upscaler: Upscaler, decoded: Decoded) -> Masks:
    scale, weights, basis = decoded.stream
    own = (basis @ upscaler.first).to(weights.dtype)
    return Masks(scale, weights, own, decoded.readouts.to(weights.dtype))


def upscale(upscaler: Upscaler, masks: Masks, cells: Tensor | slice = slice(None)) -> Tensor:
    """Logits [P, 3, 16, cells]. The 16 are the second convolution's 2 x 2, times the first's."""
    own = (masks.first_of_basis.mT @ by_prompt(masks.weights[..., cells])).unflatten(1, (-1, 4))
    scale = masks.scale[:, None, None, cells]
    first = _FirstOutput(own, upscaler.first_of_base[..., cells], scale, upscaler.first_of_bias)
    x = _activate(first, _inverse_deviation(first, upscaler.eps), upscaler.gain, upscaler.shift)
    x = times(upscaler.second, x.flatten(1)).view(4, 32, len(own), -1)
    return _read_out(x, upscaler.second_bias, masks.readouts).view(len(own), -1, 16, own.shape[-1])


class _FirstOutput(NamedTuple):
    """The first convolution's output [P, 64, 4, N], in parts. Adding twice beats storing it."""

    own: Tensor
    of_base: Tensor
    scale: Tensor
    of_bias: Tensor

    def whole(self) -> Tensor:
        return (self.own + self.of_base).mul_(self.scale).add_(self.of_bias)


@fusible
def _inverse_deviation(x: _FirstOutput, eps: float) -> Tensor:
    """Apart from `_activate`, in which the compiler would take the root for each channel anew."""
    return (x.whole().square_().mean(1, keepdim=True) + eps).rsqrt()


@fusible
def _activate(x: _FirstOutput, inverse_deviation: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    """The norm and GELU between the convolutions: [64, P, 4, N]."""
    normalised = x.whole().mul_(inverse_deviation).mul_(gain).add_(shift)
    return gelu(normalised).transpose(0, 1).contiguous()


@fusible
def _read_out(x: Tensor, bias: Tensor, readouts: Tensor) -> Tensor:
    """The second convolution's output [4, 32, P, 4 * N] to logits [P, 3, 4, 4 * N]."""
    embedding = gelu(x.permute(2, 0, 1, 3) + bias)
    return few_rows_times(readouts[:, None], embedding).transpose(1, 2).contiguous()
