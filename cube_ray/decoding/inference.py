"""What a trained decoder makes of recordings. Always in float32."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cube_ray.decoding.models import Decoder


def join_embeddings(parts: Sequence[Tensor]) -> Tensor:
    """Unit vectors [images, width] each, concatenated and brought back to unit length."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), 1) / len(parts) ** 0.5


@torch.inference_mode()
def apply_decoder(
    decoder: Decoder, signals: np.ndarray, gallery: Tensor | None
) -> dict[str, np.ndarray]:
    """From signals [recordings, channels, times] and the images' embeddings [images, width]:

    `similarity`, the cosines [recordings, images], if there is a gallery;
    `colours`, the probabilities [recordings, 13], if the decoder has a projector.
    """
    device = decoder.logit_scale.device
    embedding, colour_logits = decoder.eval()(torch.tensor(signals, device=device).float())
    outputs = {}
    if gallery is not None:
        outputs["similarity"] = F.normalize(embedding) @ gallery.T
    if colour_logits is not None:
        outputs["colours"] = colour_logits.sigmoid()
    return {name: output.cpu().numpy() for name, output in outputs.items()}
