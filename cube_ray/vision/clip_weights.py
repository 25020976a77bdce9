"""The stock OpenCLIP model of an encoder, with its weights or not at all."""

import hashlib
import posixpath
import tempfile
from pathlib import Path
from typing import Any

import open_clip

from cube_ray.config import Encoder
from cube_ray.config.base import nearest
from cube_ray.config.towers import is_own_architecture
from cube_ray.errors import InputError
from cube_ray.vision.hub import download


def load_clip(encoder: Encoder) -> open_clip.CLIP:
    if is_own_architecture(encoder.architecture):
        encoder = encoder.model_copy(update={"architecture": _register(encoder.architecture)})
    recipe = _pretraining(encoder)
    checkpoint = encoder.checkpoint or _download(recipe)
    try:
        # Unlike `create_model`, this raises rather than return random weights.
        model = open_clip.create_model_from_pretrained(
            encoder.architecture,
            checkpoint,
            force_quick_gelu=recipe.get("quick_gelu", False),
            image_mean=recipe.get("mean"),
            image_std=recipe.get("std"),
            return_transform=False,
        )
    except Exception as error:
        raise InputError(
            f"Encoder {encoder.name}: cannot load {checkpoint} as {encoder.architecture}. Download "
            f"it again, or correct `architecture`. ({' '.join(str(error).split())[:150]})"
        ) from None
    for text_part in ("text", "text_decoder", "transformer", "token_embedding"):
        setattr(model, text_part, None)
    return model.eval().requires_grad_(False)


def _register(file: str) -> str:
    """Under a name from its content, so that it takes the place of no other."""
    content = Path(file).read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"own-{hashlib.sha256(content).hexdigest()[:16]}.json")
        copy.write_bytes(content)
        open_clip.add_model_config(copy)
    return copy.stem


def _pretraining(encoder: Encoder) -> dict[str, Any]:
    """OpenCLIP's record of the weights. A file does not say its activation and normalisation."""
    architecture = encoder.architecture
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    if encoder.weights:
        if not open_clip.is_pretrained_cfg(architecture, encoder.weights):
            raise InputError(
                f"OpenCLIP has no weights `{encoder.weights}` for {architecture}; "
                f"{nearest(encoder.weights, tags) if tags else 'give a `checkpoint` alone'}"
            )
        return open_clip.get_pretrained_cfg(architecture, encoder.weights)
    recipes = [open_clip.get_pretrained_cfg(architecture, tag) for tag in tags]
    if len({(each.get("quick_gelu", False), each["mean"], each["std"]) for each in recipes}) > 1:
        raise InputError(
            f"Encoder {encoder.name}: {architecture} models differ in activation or normalisation, "
            f"which a checkpoint does not record. Add `weights` to say which it follows: "
            f"{', '.join(tags)}."
        )
    return recipes[0] if recipes else {}


def _download(recipe: dict[str, Any]) -> str:
    repository, name = posixpath.split(recipe["hf_hub"])
    names = [name] if name else ["open_clip_model.safetensors", "open_clip_pytorch_model.bin"]
    return download(repository, names, "checkpoint")
