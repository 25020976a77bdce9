"""Combinations of settings that make no sense, though each is valid alone."""

from typing import TYPE_CHECKING

from cube_ray.config.base import nearest
from cube_ray.config.recipe import Target
from cube_ray.config.towers import tower_of

if TYPE_CHECKING:
    from cube_ray.config.study import Study


def check_sense(study: "Study") -> None:
    """Raises ValueError."""
    _check_encoder_names(study)
    _check_target(study.target)
    if study.target.uses_layer:
        _check_layers(study)
    if study.decoder.kind == "ridge":
        _check_ridge(study)
    if "colour" in study.experiments and not study.training.projector_weight:
        raise ValueError(
            "the `colour` experiment needs the projector; remove it from `experiments`, "
            "or set `training.projector_weight` above 0"
        )


def _check_encoder_names(study: "Study") -> None:
    names = study.encoder_names
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two `encoders` are called `{name}`; give one its own `name`")
    for name in study.headline_pair:
        if name not in names:
            raise ValueError(
                f"`headline` names `{name}`, which is not in `encoders`; {nearest(name, names)}"
            )


def _check_target(target: Target) -> None:
    unused = [] if target.uses_layer else ["layer", "width"]
    unused += [] if target.kind == "blur_mix" else ["blurs"]
    for setting in unused:
        if getattr(target, setting) != Target.model_fields[setting].default:
            raise ValueError(
                f"`target.{setting}` has no effect on `{target.kind}`; remove it, or change "
                "`target.kind`"
            )


def _check_layers(study: "Study") -> None:
    target, names = study.target, study.encoder_names
    for name in target.layer if isinstance(target.layer, dict) else ():
        if name not in names:
            raise ValueError(
                f"`target.layer` names `{name}`, which is not in `encoders`; {nearest(name, names)}"
            )
    for encoder in study.encoders:
        layer, layers = target.layer_of(encoder.name), tower_of(encoder.architecture).layers
        if layer is None:
            raise ValueError(f"`{target.kind}` needs a `target.layer` for {encoder.name}")
        if layers and layer > len(layers):
            raise ValueError(
                f"`target.layer` is {layer}, but {encoder.name} has layers 1 to {len(layers)}"
            )


def _check_ridge(study: "Study") -> None:
    if not study.target.is_fixed:
        raise ValueError(
            f"`ridge` has no gradient with which to learn the target `{study.target.kind}`; "
            "use `target.kind: embedding`, or another decoder"
        )
    if "image2" in study.variants:
        raise ValueError("`ridge` is not random, so `image2` would repeat `image`; remove it")
