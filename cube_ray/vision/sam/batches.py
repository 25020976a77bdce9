"""How much each step takes at once: what fits a processor's cache, or a GPU's free memory."""

from typing import NamedTuple

import torch

from cube_ray.vision.sam.image_encoder import FULL_GRID
from cube_ray.vision.sam.stream import SPARE_CELLS

FULL_CELLS = FULL_GRID**2
GPU_BYTES_A_CELL = 6000  # of each prompt in a batch


class BatchSizes(NamedTuple):
    decode: int  # prompts
    upscale: int  # prompts
    tiles: list[slice]  # of the cells, which are upscaled one after the other
    measure: int  # masks


def batch_sizes(device: torch.device, cells: int, prompts: int) -> BatchSizes:
    if device.type != "cuda":
        together, tile = FULL_CELLS // cells, (FULL_CELLS + SPARE_CELLS) // 2
        tiles = [slice(first, first + tile) for first in range(0, cells + SPARE_CELLS, tile)]
        return BatchSizes(decode=min(32, 16 * together), upscale=together, tiles=tiles, measure=1)
    fitting = torch.cuda.mem_get_info(device)[0] // (GPU_BYTES_A_CELL * max(cells, 1024))
    # A power of two and a ceiling, so that one kind of card always rounds in the same way.
    most = min(1024, 1 << max(2, fitting.bit_length() - 1))
    return BatchSizes(
        decode=min(most, prompts),
        upscale=max(1, most // 16),
        tiles=[slice(None)],
        measure=most // 4,
    )
