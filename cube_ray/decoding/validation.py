"""How well held-out training images are retrieved."""

import numpy as np
from torch import Tensor

from cube_ray.decoding.inference import apply_decoder, embed_gallery
from cube_ray.decoding.models import Decoder
from cube_ray.decoding.training_set import TrainingSet


def held_out_similarity(decoder: Decoder, held_out: TrainingSet) -> np.ndarray:
    """Cosines [samples, distinct images]."""
    gallery = embed_gallery(decoder, held_out.features, held_out.images.unique())
    return apply_decoder(decoder, held_out.signals, gallery)["similarity"]


def mean_reciprocal_rank(similarity: np.ndarray, images: Tensor) -> float:
    """Unlike top-1 it gains from every sample, so it tells close candidates apart.

    The image that was shown loses every tie, and to NaN.
    """
    shown = images.unique(return_inverse=True)[1].cpu().numpy()
    behind = similarity < similarity[np.arange(len(shown)), shown, None]
    return float(np.mean(1 / (similarity.shape[1] - behind.sum(1))))
