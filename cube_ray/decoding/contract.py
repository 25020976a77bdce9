"""What is asked of a user's network, checked before any expensive work."""

import torch

from cube_ray.config.recipe import Recipe
from cube_ray.decoding.networks import SignalShape, build_network
from cube_ray.decoding.own_code import OwnCode
from cube_ray.errors import InputError

BATCH, OUTPUTS = 3, 32


def check_network(signals: SignalShape, recipe: Recipe, code: OwnCode) -> None:
    shape = [BATCH, signals.n_chans, signals.n_times]
    try:
        output = build_network(signals, OUTPUTS, recipe, code)(torch.randn(shape))
        if not isinstance(output, torch.Tensor) or output.shape != (BATCH, OUTPUTS):
            found = (
                list(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
            )
            raise ValueError(f"with n_outputs={OUTPUTS}, it gave {found}")
        output.sum().backward()
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The decoder {recipe.network.kind} fails on signals {shape}: {type(error).__name__}: "
            f"{error}. It must take `n_chans`, `n_times`, `n_outputs` and its `options`, and map "
            "[batch, n_chans, n_times] to [batch, n_outputs]."
        ) from None
