"""Views in, unit-length embeddings out."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from open_clip import CLIP
from open_clip.modified_resnet import ModifiedResNet

from cube_ray.config import Encoder
from cube_ray.config.base import Precision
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

    @torch.inference_mode()
    def __call__(self, views: Sequence[np.ndarray]) -> torch.Tensor:
        """RGB [size, size, 3] each, to float32 [views, width] on the device. Waits for nothing."""
        size = self.batch_size
        return torch.cat([self._encode(views[i : i + size]) for i in range(0, len(views), size)])

    def _encode(self, views: Sequence[np.ndarray]) -> torch.Tensor:
        # Kernels, and so rounding, are chosen by shape. With every batch padded to one size,
        # an image's embedding is the same to the last bit whatever it is batched with.
        shape = (self.batch_size, self.size, self.size, 3)
        batch = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        np.stack(views, out=batch.numpy()[: len(views)])
        pixels = (batch.to(self.device, non_blocking=True) - self._mean) / self._std
        features = self._model.encode_image(pixels.to(self.dtype).permute(0, 3, 1, 2))
        return F.normalize(features.float())[: len(views)]
