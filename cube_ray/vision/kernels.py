"""The fastest way to a plain result on each kind of device."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Literal, ParamSpec, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

P = ParamSpec("P")
T = TypeVar("T")


def compiled_if(worthwhile: bool, function: Callable[P, T]) -> Callable[P, T]:
    """`function` through torch.compile, for fixed shapes. Without a compiler, it runs as it is."""
    return _compiled(function) if worthwhile else function


@cache
def _compiled(function: Callable[P, T]) -> Callable[P, T]:
    from torch._dynamo.exc import TorchDynamoException

    best = torch.compile(function, dynamic=False)

    def run(*arguments: P.args, **options: P.kwargs) -> T:
        nonlocal best
        try:
            return best(*arguments, **options)
        except TorchDynamoException:
            logging.warning("Cannot compile %s, so it runs more slowly", function, exc_info=True)
            best = function
            return function(*arguments, **options)

    return run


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
