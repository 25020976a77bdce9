"""A plain float32 OpenCLIP loop with PIL and OpenCV: the oracle and the benchmark's baseline."""

import cv2
import numpy as np
import torch
from PIL import Image
from torchvision.transforms import functional as transforms

SIZE = 224
_distance = np.hypot(*(np.mgrid[:SIZE, :SIZE] - 112)) / (111 * np.sqrt(2))
SHARPNESS = (0.5 * np.exp(-3 * np.minimum(_distance, 1))).astype(np.float32)[..., None]


def plain_view(photograph: Image.Image, painted: Image.Image, view: str) -> np.ndarray:
    image = {"colour": painted, "grey": painted}.get(view, photograph)
    image = image.convert("L") if view == "grey" else image
    pixels = np.array(image.convert("RGB").resize((SIZE, SIZE), Image.BILINEAR))
    if view.startswith("fovea"):
        kernel = int(view[-2:])
        blurred = cv2.GaussianBlur(pixels, (kernel, kernel), 0)
        pixels = np.rint(SHARPNESS * pixels + (1 - SHARPNESS) * blurred).astype(np.uint8)
    return pixels


@torch.inference_mode()
def plain_embeddings(model, views) -> np.ndarray:
    statistics = model.visual.preprocess_cfg
    batch = torch.tensor(np.asarray(views), device=next(model.parameters()).device)
    batch = batch.permute(0, 3, 1, 2).contiguous() / 255
    batch = transforms.normalize(batch, statistics["mean"], statistics["std"])
    return model.encode_image(batch, normalize=True).cpu().numpy()
