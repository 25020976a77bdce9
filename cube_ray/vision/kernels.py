"""The fastest way to a plain result on each kind of device."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Abramowitz and Stegun 7.1.28: erfc(x) is this polynomial's -16th power, to within 3e-7.
ERFC = (1.0, 0.0705230784, 0.0422820123, 0.0092705272, 0.0001520143, 0.0002765672, 0.0000430638)


def gelu(x: Tensor) -> Tensor:
    """`F.gelu`, to within rounding. Compiled, it needs no exponential and is twice as fast."""
    if not torch.compiler.is_compiling():
        return F.gelu(x)
    size = x.float().abs()
    square = size * size
    c = [each / 2 ** (power / 2) for power, each in enumerate(ERFC)]
    # Odd and even powers apart: two short chains, which a processor overlaps.
    odd = (c[5] * square + c[3]) * square + c[1]
    root = ((c[6] * square + c[4]) * square + c[2]) * square + c[0] + odd * size
    return (0.5 * (x + size - size / root.square().square().square().square())).to(x.dtype)


def few_rows_times(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix`. Compiled, it joins the pass that computes `matrix`, which is never held."""
    if not torch.compiler.is_compiling():
        return rows @ matrix
    return torch.stack([(row[..., None] * matrix).sum(-2) for row in rows.unbind(-2)], -2)


def count_above(pictures: Tensor, level: float) -> Tensor:
    """For each of `pictures`. Counting floats is several times faster than counting bools."""
    if torch.compiler.is_compiling():
        return (pictures > level).float().sum((1, 2))
    return torch.gt(pictures, level, out=torch.empty_like(pictures)).sum((1, 2))


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, then: Literal["none", "gelu"] = "none"
) -> Tensor:
    """`F.linear` in the precision of `weight`, with an optional GELU."""
    x = x.to(weight.dtype)
    if _suits_onednn(x) and (then == "gelu" or _HAS_AVX512):
        # oneDNN applies GELU while a tile is still in registers. And unlike MKL, which
        # `F.linear` calls, it uses AVX-512 on AMD's processors too.
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, then, [], "none")
    y = F.linear(x, weight, bias)
    return F.gelu(y) if then == "gelu" else y


def times(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, by the library that `linear` finds quickest."""
    return linear(a, b.T, None)


def convolve_and_rectify(x: Tensor, layer: nn.Conv2d, plus: Tensor | None = None) -> Tensor:
    """`relu(layer(x) + plus)`."""
    if not _suits_onednn(x):
        return (layer(x) if plus is None else layer(x).add_(plus)).relu_()
    convolve = torch.ops.mkldnn._convolution_pointwise
    convolution = (layer.weight, layer.bias, layer.padding, layer.stride, layer.dilation, 1)
    if plus is None:
        return convolve(x, *convolution, "relu", [], None)
    return convolve.binary(x, plus, *convolution, "add", None, "relu", [], None)


def _suits_onednn(x: Tensor) -> bool:
    return x.is_cpu and x.dtype in _ONEDNN_DTYPES and not torch.compiler.is_compiling()


def _onednn_dtypes() -> set[torch.dtype]:
    if not torch.backends.mkldnn.is_available():
        return set()
    has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return {torch.float32, torch.bfloat16} if has_bfloat16 else {torch.float32}


_ONEDNN_DTYPES = _onednn_dtypes()
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
