"""What determines each kind of work, and so its key. Paths, devices and names never do.

Raise a version when a change to the code changes that stage's numbers by more than rounding.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from cube_ray.config import Embedding, Segmentation, Training
from cube_ray.config.recipe import Recipe
from cube_ray.data.cohort import Participant
from cube_ray.decoding.own_code import OwnCode
from cube_ray.pipeline.inventory import Inventory
from cube_ray.pipeline.sources import Source
from cube_ray.store.keys import Inputs, key_of

SEGMENTS_VERSION = 1
EMBEDDINGS_VERSION = 1
DECODERS_VERSION = 1
VALIDATIONS_VERSION = 1
# What a key means if it leaves these out. Stores rely on it, so it stays whatever defaults become.
IMPLIED = {"blur": 1, "layer": None, "grid": False, "logit_scale": None, "workers": 1}
IMPLIED |= {"target": None, "network": None, "code": None}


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
    source: Source, settings: Embedding, segmentation: Segmentation, inventory: Inventory
) -> Inputs:
    encoder = source.encoder
    digests = {
        k: inventory.checkpoint(file, f"{k} of {encoder.name}")
        for k, file in encoder.local_files.items()
    }
    inputs = {
        "version": EMBEDDINGS_VERSION,
        "encoder": encoder.model_dump(exclude={"name"}) | digests,
        "view": source.view,
        "embedding": settings.model_dump(),
        **_unless_as_in_the_paper({"blur": source.blur, **source.readout._asdict()}),
    }
    if source.is_painted:
        inputs |= {"segments": of_segments(segmentation, inventory), "fill": segmentation.fill}
    return inputs


def of_recipe(recipe: Recipe, code: OwnCode | None, projects: bool) -> Inputs:
    """The target's layer, view and blurs are in the keys of its tables."""
    target, network = recipe.target, recipe.network
    unused = set() if projects else {"projector", "projector_weight"}
    unused |= set(filter(network.ignores, Training.model_fields))
    training = _unless_as_in_the_paper(recipe.training.model_dump(exclude=unused))
    learned = {"kind": target.kind, "width": target.width if target.uses_layer else None}
    return _unless_as_in_the_paper(
        {
            "version": DECODERS_VERSION,
            "training": None if network.is_ridge else training,
            "target": None if target.is_fixed else learned,
            "network": None if network.kind == "mlp" else network.model_dump(),
            "code": code.digest if code else None,
        }
    )


def _unless_as_in_the_paper(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: v for name, v in settings.items() if name not in IMPLIED or IMPLIED[name] != v}
