"""Combinations of settings that make no sense, though each is valid alone."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING

from cube_ray.config.axes import values_of
from cube_ray.config.base import nearest
from cube_ray.config.changes import overlap
from cube_ray.config.recipe import Target
from cube_ray.config.towers import tower_of

if TYPE_CHECKING:
    from cube_ray.config.study import Arm, Study


def check_sense(study: "Study") -> None:
    """Raises ValueError."""
    _check_encoder_names(study)
    _check_target(study.target)
    if study.target.uses_layer:
        _check_layers(study)
    if study.decoder.is_ridge:
        _check_ridge(study)
    if "colour" in study.experiments and not study.training.projector_weight:
        raise ValueError(
            "the `colour` experiment needs the projector; remove it from `experiments`, "
            "or set `training.projector_weight` above 0"
        )


def check_effect(varied: Iterable[str], studies: Sequence["Study"]) -> None:
    """A flat curve along a setting that nothing reads would pass for a finding."""
    for name in varied:
        section, _, setting = name.partition(".")
        if section == "training" and setting and all(s.decoder.ignores(setting) for s in studies):
            raise ValueError(
                f"`{name}` has no effect on `{studies[0].decoder.kind}`, so it cannot be varied. "
                "With `axes`, a `search` can go inside the groups that it is meant for"
            )


def check_axes_are_not_searched(study: "Study", arm: "Arm") -> None:
    """What is chosen replaces the axis's value, which the results would still show."""
    if not (search := arm.study.search):
        return
    for axis, label in arm.labels:
        changed = values_of(axis, study.axes[axis])[label]
        if any(overlap("search", name) for name in changed):
            continue  # a recipe with a search of its own
        epochs = [axis] if axis == "training.epochs" and search.choose_epoch else []
        for name, searched in product(changed, [*search.space, *epochs]):
            if overlap(name, searched):
                raise ValueError(
                    f"`{name}` is both along the axis `{axis}` and chosen by `search`; remove one"
                    + (", or set `search.choose_epoch: false`" if epochs else "")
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
