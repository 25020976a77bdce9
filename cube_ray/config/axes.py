"""Axes of the grid: settings that take several values in one study."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, JsonValue

from cube_ray.colours import COLOURS
from cube_ray.config.changes import flattened, overlap

MOST_ARMS = 500
Labels = tuple[tuple[str, str], ...]  # each axis, with the name of one of its values
Changes = dict[str, Any]  # by dotted setting

VARIABLE = re.compile(
    r"(training|target|decoder|segmentation|embedding|headline|validation|search)(\..+)?"
    r"|encoders|variants"
    r"|datasets\.[^.]+\.(channels|window|whiten|train_repetitions|test_repetitions)"
)
# An axis becomes a column beside these.
RESULT_COLUMNS = re.compile(
    r"dataset|experiment|protocol|participant|variant|(colour_)?encoder|window(_start|_end)?|seed"
    r"|top[15].*|colour_(f|auc).*|gallery_size|labelled_images|simulated|status|reason|role|file"
    r"|image|rank|retrieved_[1-5]|n|t|p(_holm|_permutation)?|difference(_low|_high)?|against|scope"
    r"|candidate|epochs_run|ending|validation_score|chosen|" + "|".join(COLOURS)
)


def combinations(axes: Mapping[str, Any]) -> Iterator[tuple[Labels, Changes]]:
    """Every way to take one value of each axis. The first has the first of each."""
    for chosen in product(*(values_of(*axis).items() for axis in axes.items())):
        labels = tuple((axis, label) for axis, (label, _) in zip(axes, chosen, strict=True))
        yield labels, {name: value for _, changes in chosen for name, value in changes.items()}


def in_words(labels: Labels) -> str:
    return ", ".join(f"{axis} = {label}" for axis, label in labels)


def values_of(axis: str, given: Any) -> dict[str, Changes]:
    if isinstance(given, dict):
        return {label: flattened(changes) for label, changes in given.items()}
    return {v if isinstance(v, str) else json.dumps(v): {axis: v} for v in given}


def _check_form(given: Any) -> Any:
    if isinstance(given, list | tuple) and given:
        return list(given)
    if (
        isinstance(given, dict)
        and given
        and all(isinstance(v, dict | None) for v in given.values())
    ):
        return {str(label): changes or {} for label, changes in given.items()}
    raise ValueError(
        "give a list of this setting's values, or names that each have settings, "
        "as in `{CUBE: {}, ridge: {decoder.kind: ridge}}`"
    )


def _check_axes(axes: dict[str, Any]) -> dict[str, Any]:
    owners: dict[str, str] = {}
    for axis, given in axes.items():
        values = values_of(axis, given)
        if len(values) < len(given):
            raise ValueError(f"`{axis}` lists a value twice; remove one")
        if not re.fullmatch(r"\w[\w.+-]{0,79}", axis):
            raise ValueError(f"`{axis}` cannot name a column; use letters, digits, `.` and `_`")
        for setting in (name for changes in values.values() for name in changes):
            _check_variable(setting)
            for other, owner in owners.items():
                if owner != axis and overlap(setting, other):
                    raise ValueError(f"`{owner}` and `{axis}` both set `{setting}`; join them")
            owners[setting] = axis
        if RESULT_COLUMNS.fullmatch(axis):
            raise ValueError(f"the results have a column `{axis}` already; rename the axis")
    if (arms := math.prod(map(len, axes.values()))) > MOST_ARMS:
        raise ValueError(
            f"they have {arms:,} combinations, and the limit is {MOST_ARMS}. Split them over "
            "several studies, which can share a store"
        )
    return axes


def _check_variable(setting: str) -> None:
    if not VARIABLE.fullmatch(setting):
        raise ValueError(
            f"`{setting}` cannot vary along an axis. Write a setting in full, as in `target.layer` "
            "or `training.epochs`, or give named groups, as in `recipe: {CUBE: {}, ridge: "
            "{decoder.kind: ridge}}`. Values are compared on the same participants, images, "
            "experiments, protocols and seeds"
        )


Axis = Annotated[list[JsonValue] | dict[str, dict[str, JsonValue]], BeforeValidator(_check_form)]
Axes = Annotated[dict[str, Axis], AfterValidator(_check_axes)]
