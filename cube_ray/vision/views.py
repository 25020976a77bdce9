"""The versions of an image that an encoder is shown."""

from collections.abc import Collection
from functools import cache

import cv2
import numpy as np
from PIL import Image

from cube_ray.config.vision import View


def make_views(
    photograph: np.ndarray, painted: np.ndarray | None, views: Collection[View], size: int
) -> dict[View, np.ndarray]:
    """Each of `views` as RGB [size, size, 3]. `colour` and `grey` need the `painted` segments."""
    plain = cache(lambda: _squash(Image.fromarray(photograph), size))

    def make(view: View) -> np.ndarray:
        if view == "plain":
            return plain()
        if view.startswith("fovea"):
            return foveate(plain(), int(view.removeprefix("fovea")))
        assert painted is not None
        segments = Image.fromarray(painted)
        return _squash(segments.convert("L") if view == "grey" else segments, size)

    return {view: make(view) for view in views}


def foveate(image: np.ndarray, kernel: int) -> np.ndarray:
    """Blur a square image, least at its centre."""
    sharp = _sharpness(len(image))
    return cv2.convertScaleAbs(image * sharp + blur(image, kernel) * (1 - sharp))


def blur(image: np.ndarray, kernel: int) -> np.ndarray:
    return cv2.GaussianBlur(image, (kernel, kernel), 0) if kernel > 1 else image


@cache
def _sharpness(size: int) -> np.ndarray:
    centre = size // 2
    distance = np.hypot(*(np.indices((size, size)) - centre)) / ((size - centre - 1) * np.sqrt(2))
    weight = 0.5 * np.exp(-3 * distance.clip(max=1))
    return np.repeat(weight[..., None], 3, axis=2).astype(np.float32)


def _squash(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR).convert("RGB"))
