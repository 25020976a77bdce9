"""What determines each kind of work, and so its key. Paths, devices and names never do.

Raise a version when a change to the code changes that stage's numbers.
"""

from collections.abc import Sequence

from cube_ray.config import Embedding, Encoder, Segmentation
from cube_ray.config.vision import SEGMENT_VIEWS, View
from cube_ray.data.cohort import Participant
from cube_ray.pipeline.inventory import Inventory
from cube_ray.store.keys import Inputs, key_of

SEGMENTS_VERSION = 1
EMBEDDINGS_VERSION = 1
DECODERS_VERSION = 1


def of_participant(participant: Participant, file_digests: Sequence[str]) -> Inputs:
    # A recipe lists every row, which is too long to keep beside each unit.
    recipe = {
        name: key_of(value) if len(str(value)) > 200 else value
        for name, value in participant.recipe.items()
    }
    return {"recordings": list(file_digests), **recipe}


def of_segments(settings: Segmentation, inventory: Inventory) -> Inputs:
    checkpoint = inventory.checkpoint(settings.checkpoint, "segmentation.checkpoint")
    # Label maps are stored, and painted when they are used: the fill does not touch them.
    masks = settings.model_dump(exclude={"fill"}) | {"checkpoint": checkpoint}
    return {"version": SEGMENTS_VERSION, "segmentation": masks}


def of_embeddings(
    encoder: Encoder,
    view: View,
    settings: Embedding,
    segmentation: Segmentation,
    inventory: Inventory,
) -> Inputs:
    checkpoint = inventory.checkpoint(encoder.checkpoint, f"checkpoint of {encoder.name}")
    inputs = {
        "version": EMBEDDINGS_VERSION,
        "encoder": encoder.model_dump(exclude={"name"}) | {"checkpoint": checkpoint},
        "view": view,
        "embedding": settings.model_dump(),
    }
    if view in SEGMENT_VIEWS:
        inputs |= {"segments": of_segments(segmentation, inventory), "fill": segmentation.fill}
    return inputs
