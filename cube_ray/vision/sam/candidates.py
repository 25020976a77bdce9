"""Lazy non-maximum suppression: the stock result, with most candidates never measured.

A candidate matters only if no better kept mask overlaps it. Bounds on its box often prove that one
does. Once every candidate is either measured or ruled out so, NMS over the measured ones keeps
what NMS over all would: a suppressed candidate never affects another.
"""

import torch
from torch import Tensor
from torchvision.ops import nms

from cube_ray.config import Segmentation

MASKS_A_PROMPT = 3
ROUNDING = 1e-5


class Candidates:
    """What is known so far of each prompt's three masks. Tensors are [prompts, 3, ...]."""

    def __init__(
        self, prompts: int, canvas: int, settings: Segmentation, device: torch.device
    ) -> None:
        self._settings = settings
        self.area = torch.zeros(prompts, MASKS_A_PROMPT, device=device)
        self.iou = self.area + torch.inf  # until it is decoded, nothing rules a prompt out
        self.inner = self.area.new_zeros(prompts, MASKS_A_PROMPT, 4)
        self.outer = self.inner + self.area.new_tensor([0, 0, canvas - 1, canvas - 1])
        self._measured, self._stable = self.area.bool(), self.area.bool()
        self.kept = torch.empty(0, dtype=torch.long, device=device)  # prompt * 3 + mask, best first

    def undecided(self, prompts: Tensor) -> Tensor:
        """Which masks [len(prompts), 3] could still be kept, but have not been measured."""
        iou, threshold = self.iou[prompts], self._settings.iou_threshold
        boxes, scores = self.inner.view(-1, 4)[self.kept], self.iou.view(-1)[self.kept]
        overlap = least_overlap(self.inner[prompts, :, None], self.outer[prompts, :, None], boxes)
        beaten = (overlap > self._settings.overlap_threshold + ROUNDING) & (scores > iou[..., None])
        confident = (iou > threshold) | (threshold == 0)
        return confident & ~self._measured[prompts] & ~beaten.any(-1)

    def score(self, prompts: Tensor, iou: Tensor) -> None:
        # A prompt that is decoded again may round differently. Its first score stands.
        self.iou[prompts] = torch.where(
            self.iou[prompts].isinf(), iou.clamp(max=1e6), self.iou[prompts]
        )

    def narrow(self, prompts: Tensor, inner: Tensor, outer: Tensor | None = None) -> None:
        """Note bounds on the boxes, except where the box itself is known."""
        known = self._measured[prompts, :, None]
        self.inner[prompts] = torch.where(known, self.inner[prompts], inner)
        self.outer[prompts] = self.outer[prompts] if outer is None else outer

    def record(self, numbers: Tensor, boxes: Tensor, stability: Tensor, area: Tensor) -> None:
        """Note measurements of the candidates `numbers`, and suppress again."""
        self.inner.view(-1, 4)[numbers] = boxes
        self.area.view(-1)[numbers] = area
        self._measured.view(-1).index_fill_(0, numbers, True)
        passed = (stability >= self._settings.stability_threshold) & (area > 0)
        self._stable.view(-1)[numbers] = passed
        stable = self._stable.view(-1).nonzero()[:, 0]
        boxes, scores = self.inner.view(-1, 4)[stable], self.iou.view(-1)[stable]
        self.kept = stable[nms(boxes, scores, self._settings.overlap_threshold)]


def least_overlap(inner: Tensor, outer: Tensor, other: Tensor) -> Tensor:
    """The lowest IoU with `other` that any box between `inner` and `outer` can have."""
    return _shared(inner, other) / (_area(other) + _area(outer) - _shared(outer, other))


def _shared(a: Tensor, b: Tensor) -> Tensor:
    return _area(torch.cat([a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:])], -1))


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=0).prod(-1)
