"""Views in, embeddings or a layer's patches out."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from open_clip import CLIP
from open_clip.modified_resnet import ModifiedResNet

from cube_ray.config import Encoder
from cube_ray.config.base import Precision
from cube_ray.config.vision import Readout
from cube_ray.devices import best_device, choose_dtype
from cube_ray.vision.clip_weights import load_clip
from cube_ray.vision.resnet import FoldedResNet

BATCH_SIZES = {"cpu": 8, "cuda": 64}


class ImageEncoder:
    """The image tower of an OpenCLIP model, which it takes over and alters."""

    def __init__(self, model: CLIP, precision: Precision, device: torch.device) -> None:
        self.device, self.dtype = device, choose_dtype(precision, device)
        self.batch_size = BATCH_SIZES[device.type]
        preprocessing = model.visual.preprocess_cfg
        self.size = int(np.max(preprocessing["size"]))
        self._mean, self._std = (
            255 * torch.tensor(preprocessing[name], device=device) for name in ("mean", "std")
        )
        if isinstance(model.visual, ModifiedResNet):
            model.visual = FoldedResNet(model.visual)
        self._model = model.to(device, self.dtype, memory_format=torch.channels_last)

    @classmethod
    def load(cls, encoder: Encoder, precision: Precision = "auto") -> "ImageEncoder":
        return cls(load_clip(encoder), precision, best_device())

    def __call__(self, views: Sequence[np.ndarray]) -> torch.Tensor:
        """RGB [size, size, 3] each, to embeddings [views, width] of unit length."""
        return self.read(views, [Readout()])[Readout()]

    @torch.inference_mode()
    def read(
        self, views: Sequence[np.ndarray], readouts: Collection[Readout]
    ) -> dict[Readout, torch.Tensor]:
        """On the device, waiting for nothing. Grids are float16 [views, patches, channels], and
        all else float32 [views, width]."""
        size = self.batch_size
        parts = [self._read(views[i : i + size], readouts) for i in range(0, len(views), size)]
        return {each: torch.cat([part[each] for part in parts]) for each in readouts}

    def _read(
        self, views: Sequence[np.ndarray], readouts: Collection[Readout]
    ) -> dict[Readout, torch.Tensor]:
        pixels, found = self._to_pixels(views), {}
        layers = self._layers(pixels, sorted({each.layer for each in readouts if each.layer}))
        for readout in readouts:
            if readout.layer is None:
                found[readout] = F.normalize(self._model.encode_image(pixels).float())
            else:
                patches = layers[readout.layer].flatten(2).mT
                found[readout] = patches.half() if readout.grid else patches.float().mean(1)
        return {readout: rows[: len(views)] for readout, rows in found.items()}

    def _to_pixels(self, views: Sequence[np.ndarray]) -> torch.Tensor:
        # Kernels, and so rounding, are chosen by shape. With every batch padded to one size,
        # an image's embedding is the same to the last bit whatever it is batched with.
        shape = (self.batch_size, self.size, self.size, 3)
        batch = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        np.stack(views, out=batch.numpy()[: len(views)])
        pixels = (batch.to(self.device, non_blocking=True) - self._mean) / self._std
        return pixels.to(self.dtype).permute(0, 3, 1, 2)

    def _layers(self, pixels: torch.Tensor, numbers: list[int]) -> dict[int, torch.Tensor]:
        """[batch, channels, rows, columns] each, from one pass that stops at the deepest."""
        tower = self._model.visual
        if not numbers:
            return {}
        if isinstance(tower, FoldedResNet):
            return dict(enumerate(tower.stage_outputs(pixels, numbers[-1]), 1))
        found = tower.forward_intermediates(
            pixels, [number - 1 for number in numbers], stop_early=True, intermediates_only=True
        )
        return dict(zip(numbers, found["image_intermediates"], strict=True))
