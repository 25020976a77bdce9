"""How logits become pixels, and what can be known of a mask's box before they do.

Stock SAM resizes logits twice, bilinearly. Together the two make each pixel a weighted mean of at
most 3 x 3 logits, so a pixel is positive if all of those are, and only if one of them is.
Logits are [..., 16, cells], as `upscale` gives them.
Boxes are (left, top, right, bottom), edges included.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cube_ray.vision.fusion import fusible
from cube_ray.vision.kernels import count_above

TAPS = 3


class Geometry(NamedTuple):
    """Along either axis; the canvas is square."""

    matrix: Tensor  # [pixels, logits]: both resizes in one
    taps: Tensor  # [pixels, TAPS]: where its rows are not zero
    weights: Tensor  # [pixels, TAPS]
    owned: Tensor  # [2, grid]: a cell's first and last pixel that depends on that cell alone
    touched: Tensor  # [2, grid]: the first and last that depends on it at all


def plan_geometry(grid: int, canvas: int, device: torch.device) -> Geometry:
    matrix = torch.eye(4 * grid)[None]
    for size in (16 * grid, canvas):
        matrix = F.interpolate(matrix, size, mode="linear")
    # From (cell, first convolution's half, second's half) to the order of `upscale`: the reverse.
    matrix = matrix.view(grid, 2, 2, canvas).permute(2, 1, 0, 3).reshape(4, grid, canvas)
    touches, matrix = matrix.sum(0) > 0, matrix.flatten(0, 1).T
    weights, taps = matrix.topk(TAPS)
    pixels = torch.arange(canvas).expand(2, -1)
    owned = _extent(touches & (touches.sum(0) == 1), pixels).T
    touched = _extent(touches, pixels).T
    parts = (matrix, taps, weights, owned, touched)
    return Geometry(*(part.contiguous().to(device) for part in parts))


def to_pixels(geometry: Geometry, logits: Tensor) -> Tensor:
    """Logits [masks, 16, cells] at the size of the canvas: [masks, y, x]."""
    grid = geometry.owned.shape[1]
    nested = logits.reshape(-1, 2, 2, 2, 2, grid, grid).permute(0, 1, 3, 5, 2, 4, 6)
    logits = nested.reshape(-1, 4 * grid, 4 * grid).float()

    def resize_rows(x: Tensor) -> Tensor:
        rows = x.contiguous().flatten(1)
        rows = F.embedding_bag(geometry.taps, rows, per_sample_weights=geometry.weights, mode="sum")
        return rows.unflatten(1, x.shape[1:])

    if logits.is_cuda:  # where multiplying by zeros is quicker than skipping them
        return geometry.matrix @ (logits @ geometry.matrix.T)
    tall = resize_rows(logits.transpose(0, 1))  # [y, masks, x]
    return resize_rows(tall.permute(2, 1, 0)).permute(1, 2, 0)


def box_around(marked: Tensor, spans: Tensor) -> Tensor:
    """The boxes [..., 4] of grids [..., n, n] whose rows and columns span pixels `spans` [2, n].

    With nothing marked, a box is inside out and so has no area.
    """
    across, down = _extent(marked.any(-2), spans), _extent(marked.any(-1), spans)
    return torch.stack([across, down], -1).flatten(-2).float()


def inner_boxes(logits: Tensor, owned: Tensor) -> Tensor:
    """Boxes that lie inside those of the masks, from the logits of any n x n cells."""
    return box_around((logits.amin(-2) > 0).unflatten(-1, (owned.shape[1], -1)), owned)


def outer_boxes(logits: Tensor, touched: Tensor) -> Tensor:
    """Boxes that hold those of the masks, from the logits of all cells."""
    return box_around((logits.amax(-2) > 0).unflatten(-1, (touched.shape[1], -1)), touched)


@fusible
def measure(pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The box, stability score and area of masks whose logits are `pixels` [masks, size, size]."""
    positions = torch.arange(pixels.shape[-1], device=pixels.device).expand(2, -1)
    across, down = _extent(pixels.amax(1) > 0, positions), _extent(pixels.amax(2) > 0, positions)
    sure, area, unsure = (count_above(pixels, level) for level in (1, 0, -1))
    return torch.stack([across, down], -1).flatten(-2).float(), sure / unsure, area


def _extent(marked: Tensor, spans: Tensor) -> Tensor:
    """[..., 2]: the start of the first marked position, and the end of the last."""
    first = torch.where(marked, spans[0], torch.iinfo(torch.int16).max).amin(-1)
    return torch.stack([first, torch.where(marked, spans[1], -1).amax(-1)], -1)
