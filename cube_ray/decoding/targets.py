"""From an image's features to the unit vector that a decoder is aligned to."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from cube_ray.config.recipe import Target
from cube_ray.decoding.features import Features, Shapes

# Of a patch grid, in one pass through the adapter. This, and not the batch, bounds activations.
VALUES_A_CHUNK = {"cpu": 1 << 22, "cuda": 1 << 26}
IMAGES_A_READ = 64


def join_embeddings(parts: Sequence[Tensor]) -> Tensor:
    """Unit vectors [images, width] each, concatenated and brought back to unit length."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), 1) / len(parts) ** 0.5


class TargetModel(nn.Module):
    """A head for each thing that is shown: the photograph, the segments, or both, joined."""

    def __init__(self, target: Target, shapes: Shapes) -> None:
        super().__init__()
        self._tables_a_head = len(target.blurs) if target.kind == "blur_mix" else 1
        shapes = shapes[:: self._tables_a_head]
        learned = () if target.is_fixed else shapes
        self.heads = nn.ModuleList(_head(target, shape[-1]) for shape in learned)
        self.width = sum(target.width if target.uses_layer else shape[-1] for shape in shapes)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        if not self.heads:  # fixed embeddings, which may have been joined already
            return join_embeddings(features)
        count = self._tables_a_head
        groups = (features[first : first + count] for first in range(0, len(features), count))
        return join_embeddings([head(*each) for head, each in zip(self.heads, groups, strict=True)])

    @torch.no_grad()
    def standardise_on(self, features: Features, images: Tensor) -> None:
        """`images` are the training images, and no other row of `features` is read."""
        for number, head in enumerate(self.heads):
            if isinstance(head, PatchTarget):
                batches = images.split(IMAGES_A_READ)
                head.fit(features.take(batch)[number] for batch in batches)


def _head(target: Target, channels: int) -> nn.Module:
    if target.kind == "blur_mix":
        return BlurMix(len(target.blurs), channels)
    kind = AdaptedPatchTarget if target.kind == "patch_grid" else PatchTarget
    return kind(channels, target.width)


class BlurMix(nn.Module):
    """Visual Blur Perception's target: each dimension has its own mix of the blurs."""

    def __init__(self, blurs: int, width: int) -> None:
        super().__init__()
        self.preference = nn.Parameter(torch.rand(blurs, width))
        self.adapter = nn.Sequential(
            nn.Linear(width, 768), nn.ELU(), nn.Dropout(0.85), nn.Linear(768, width)
        )

    def forward(self, *blurred: Tensor) -> Tensor:
        mixed = (torch.stack(blurred, 1) * self.preference.softmax(0)).sum(1)
        return F.normalize(self.adapter(mixed))


class PatchTarget(nn.Module):
    """Shallow Alignment's target: a layer's mean patch [images, channels], mapped linearly."""

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))
        self.output = nn.Linear(channels, width)

    def fit(self, batches: Iterable[Tensor]) -> None:
        count, sums = 0, self.mean.new_zeros((2, len(self.mean)), dtype=torch.float64)
        for batch in batches:
            for rows in batch.flatten(0, -2).split(4096):
                rows = rows.double()
                count += len(rows)
                sums += torch.stack([rows.sum(0), rows.square().sum(0)])
        mean, power = sums / count
        variance = power - mean**2
        self.mean.copy_(mean)
        # A channel that is all but silent in training must not swamp the rest on another image.
        self.scale.copy_((variance + 1e-5 * variance.mean() + 1e-20).rsqrt())

    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(self.output(self.pool(features)))

    def pool(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale


class AdaptedPatchTarget(PatchTarget):
    """RPA's target: the grid [images, patches, channels] passes a residual adapter first."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(channels, width)
        self.adapter = nn.Sequential(
            *_convolution(channels, 256, 1),
            *_convolution(256, 256, 3),
            *_convolution(256, channels, 1),
        )

    def pool(self, features: Tensor) -> Tensor:
        chunks = features.split(max(1, VALUES_A_CHUNK[features.device.type] // features[0].numel()))
        if len(chunks) == 1:
            return self._adapt(features)
        # GroupNorm sees one image at a time, so chunks change nothing. Their activations are
        # computed again in the backward pass, and never all held.
        options: dict[str, Any] = {"use_reentrant": False, "preserve_rng_state": False}
        return torch.cat([checkpoint(self._adapt, chunk, **options) for chunk in chunks])

    def _adapt(self, patches: Tensor) -> Tensor:
        side = math.isqrt(patches.shape[1])
        grid = super().pool(patches).unflatten(1, (side, side)).permute(0, 3, 1, 2)
        return grid.mean((2, 3)) + self.adapter(grid).mean((2, 3))


def _convolution(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    return [convolution, nn.GroupNorm(math.gcd(32, outputs), outputs), nn.GELU()]
