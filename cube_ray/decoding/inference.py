"""What a trained decoder makes of recordings and images. Always in float32."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cube_ray.decoding.features import Features
from cube_ray.decoding.models import Decoder

ROWS_AT_ONCE = 256


@torch.no_grad()
def embed_gallery(decoder: Decoder, features: Features, images: Tensor) -> Tensor:
    """The unit vectors [images, width] that recordings are compared with."""
    batches = (features.take(batch) for batch in images.split(ROWS_AT_ONCE))
    return torch.cat([decoder.eval().embed_images([t.float() for t in each]) for each in batches])


@torch.no_grad()
def apply_decoder(
    decoder: Decoder, signals: np.ndarray | Tensor, gallery: Tensor | None
) -> dict[str, np.ndarray]:
    """From signals [recordings, channels, times] and the images' embeddings [images, width]:

    `similarity`, the cosines [recordings, images], if there is a gallery;
    `colours`, the probabilities [recordings, 13], if the decoder has a projector.
    """
    batches = torch.as_tensor(signals).split(ROWS_AT_ONCE)
    decoded = [decoder.eval()(batch.to(decoder.device).float()) for batch in batches]
    embeddings, colour_logits = zip(*decoded, strict=True)
    outputs = {}
    if gallery is not None:
        outputs["similarity"] = F.normalize(torch.cat(embeddings)) @ gallery.T
    if colour_logits[0] is not None:
        outputs["colours"] = torch.cat(colour_logits).sigmoid()
    return {name: output.cpu().numpy() for name, output in outputs.items()}
