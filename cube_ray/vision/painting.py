"""Colour segments: a photograph with each segment filled with one colour."""

import cv2
import numpy as np

from cube_ray.config.vision import Fill

CANVAS = 500  # photographs are segmented and painted at this size


def to_canvas(photograph: np.ndarray) -> np.ndarray:
    return cv2.resize(photograph, (CANVAS, CANVAS))


def paint(canvas: np.ndarray, labels: np.ndarray, fill: Fill) -> np.ndarray:
    """Fill each segment of `labels` [h, w], the uncovered pixels being one, from `canvas`."""
    segment = labels.ravel().astype(np.intp)
    sizes = np.bincount(segment)
    average = _means if fill == "mean" else _medians
    palette = [average(segment, channel, sizes) for channel in canvas.reshape(-1, 3).T]
    # Fractions are cut off, as in the authors' images.
    return np.stack(palette, 1).astype(np.uint8).take(labels, axis=0)


def paint_stored(photograph: np.ndarray, labels: bytes, fill: Fill) -> np.ndarray:
    """`paint`, from a label map as it is stored."""
    return paint(to_canvas(photograph), labels_from_png(labels), fill)


def _means(segment: np.ndarray, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.bincount(segment, values) / sizes.clip(min=1)  # smaller masks can hide a whole one


def _medians(segment: np.ndarray, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    histograms = np.bincount(segment * 256 + values, minlength=len(sizes) * 256).reshape(-1, 256)
    at_most = histograms.cumsum(1)
    lower, upper = ((at_most <= rank[:, None]).sum(1) for rank in ((sizes - 1) // 2, sizes // 2))
    return (lower + upper) / 2


def to_png(pixels: np.ndarray) -> bytes:
    """A 16-bit label map [h, w] or an RGB image [h, w, 3]."""
    return cv2.imencode(".png", pixels if pixels.ndim == 2 else pixels[..., ::-1])[1].tobytes()


def labels_from_png(content: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED))
