"""The fastest way to a plain result on each kind of device."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, then: Literal["none", "gelu"] = "none"
) -> Tensor:
    """`F.linear` in the precision of `weight`, with an optional GELU."""
    x = x.to(weight.dtype)
    if _suits_onednn(x):
        # oneDNN applies GELU while a tile is still in registers, and unlike MKL, which
        # `F.linear` calls, it uses the widest instructions of AMD's processors too.
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, then, [], "none")
    y = F.linear(x, weight, bias)
    return F.gelu(y) if then == "gelu" else y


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
    return x.is_cpu and x.dtype in _ONEDNN_DTYPES


def _onednn_dtypes() -> set[torch.dtype]:
    if not torch.backends.mkldnn.is_available():
        return set()
    has_bfloat16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return {torch.float32, torch.bfloat16} if has_bfloat16 else {torch.float32}


_ONEDNN_DTYPES = _onednn_dtypes()
