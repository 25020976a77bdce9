"""How logits become pixels, and what can be known of a mask's box before they do.

Stock SAM resizes logits twice, bilinearly. Together the two make each pixel a weighted mean of at
most 3 x 3 logits, so a pixel is positive if all of those are, and only if one of them is.
Boxes are (left, top, right, bottom), edges included.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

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
    weights, taps = matrix[0].T.topk(TAPS)
    touches = matrix[0].view(grid, 4, canvas).sum(1) > 0
    pixels = torch.arange(canvas).expand(2, -1)
    owned = _extent(touches & (touches.sum(0) == 1), pixels).T
    touched = _extent(touches, pixels).T
    parts = (matrix[0].T, taps, weights, owned, touched)
    return Geometry(*(part.contiguous().to(device) for part in parts))


def to_pixels(geometry: Geometry, logits: Tensor) -> Tensor:
    """Logits [masks, 4 * grid, 4 * grid] at the size of the canvas."""

    def resize_rows(x: Tensor) -> Tensor:
        rows = F.embedding_bag(
            geometry.taps, x.flatten(1).float(), per_sample_weights=geometry.weights, mode="sum"
        )
        return rows.unflatten(1, x.shape[1:])

    if logits.is_cuda:  # where multiplying by zeros is quicker than skipping them
        return geometry.matrix @ (logits.float() @ geometry.matrix.T)
    wide = resize_rows(logits.permute(2, 0, 1))  # [x, masks, y]
    return resize_rows(wide.permute(2, 1, 0)).transpose(0, 1)


def box_around(marked: Tensor, spans: Tensor) -> Tensor:
    """The boxes [..., 4] of grids [..., n, n] whose rows and columns span pixels `spans` [2, n].

    With nothing marked, a box is inside out and so has no area.
    """
    across, down = _extent(marked.any(-2), spans), _extent(marked.any(-1), spans)
    return torch.stack([across, down], -1).flatten(-2).float()


def inner_boxes(logits: Tensor, owned: Tensor) -> Tensor:
    """Boxes that lie inside those of the masks, from logits [..., n * n, 16] of any n x n cells."""
    return box_around((_positives(logits) == 16).unflatten(-1, (owned.shape[1], -1)), owned)


def outer_boxes(logits: Tensor, touched: Tensor) -> Tensor:
    """Boxes that hold those of the masks, from the logits [..., N, 16] of all cells."""
    return box_around((_positives(logits) > 0).unflatten(-1, (touched.shape[1], -1)), touched)


def measure(pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The box, stability score and area of masks whose logits are `pixels` [masks, size, size]."""
    positions = torch.arange(pixels.shape[-1], device=pixels.device).expand(2, -1)
    across, down = _extent(pixels.amax(1) > 0, positions), _extent(pixels.amax(2) > 0, positions)
    above = torch.empty_like(pixels)  # counting floats is several times faster than counting bools
    sure, area, unsure = (torch.gt(pixels, level, out=above).sum(2).sum(1) for level in (1, 0, -1))
    return torch.stack([across, down], -1).flatten(-2).float(), sure / unsure, area


def _positives(logits: Tensor) -> Tensor:
    return torch.gt(logits, 0, out=torch.empty_like(logits)) @ logits.new_ones(16)


def _extent(marked: Tensor, spans: Tensor) -> Tensor:
    """[..., 2]: the start of the first marked position, and the end of the last."""
    first = torch.where(marked, spans[0], torch.iinfo(torch.int16).max).amin(-1)
    return torch.stack([first, torch.where(marked, spans[1], -1).amax(-1)], -1)
