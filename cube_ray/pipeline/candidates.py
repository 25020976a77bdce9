"""A candidate: one fold's decoders under one choice of settings, scored on held-out concepts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cube_ray.pipeline import inputs
from cube_ray.pipeline.folds import Fold
from cube_ray.pipeline.grid import Cell, headline_parts
from cube_ray.pipeline.materials import HeldOut
from cube_ray.pipeline.planner import Planner
from cube_ray.pipeline.trials import Trial
from cube_ray.store.units import Unit


@dataclass(frozen=True, eq=False)
class Candidate:
    settings: Mapping[str, Any]
    trials: Sequence[Trial]  # whose similarities are added
    held_out: HeldOut
    curve: Unit  # its score after each epoch
    checkpoint: Unit
    is_hopeless: Callable[[int, float], bool]  # asked after each epoch, with its score


def plan_trials(planner: Planner, fold: Fold, settings: Mapping[str, Any]) -> list[Trial]:
    assert fold.arm.study.search
    study = fold.arm.study.with_recipe({**settings, "training.workers": 1})
    usual = "colour" if "colour" in study.variants else study.variants[0]
    parts = headline_parts(study, fold.arm.study.search.variant or usual)
    who = (fold.material.name, fold.protocol, fold.participant)
    whole = (0, len(fold.material.cohort.times))
    cells = (Cell(*who, part, whole, study.seeds[0], fold.arm.labels) for part in parts)
    return [planner.trial(study, cell, fold.material) for cell in cells]


def plan_candidate(
    planner: Planner,
    fold: Fold,
    number: int,
    settings: Mapping[str, Any],
    stopping: tuple[Callable[[int, float], bool], object],
) -> Candidate:
    """`stopping` is the rule, and all that determines it."""
    trials = plan_trials(planner, fold, settings)
    held_out = planner.held_out(fold.material, fold.trained_on, fold.arm.study.validation)
    described = {
        "version": inputs.VALIDATIONS_VERSION,
        "decoders": [{**t.decoder.inputs, "tested participant": None} for t in trials],
        "held out": held_out.digest,
        "stopping": stopping[1],
    }
    name = f"{trials[-1].decoder.name}_candidate{number}"
    curve = planner.store.unit("validations", name, described)
    checkpoint = planner.store.beside(curve, "checkpoints")
    return Candidate(settings, trials, held_out, curve, checkpoint, stopping[0])
