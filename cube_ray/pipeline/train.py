"""The stage that trains the decoders."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from cube_ray.pipeline.curves import Logs
from cube_ray.pipeline.fan_out import Job, fan_out
from cube_ray.pipeline.footprint import memory_for
from cube_ray.pipeline.trials import Trial


def train_decoders(trials: Sequence[Trial], logs: Logs) -> dict[str, str]:
    """Returns why each trial that failed did, by the key of its predictions."""
    return fan_out("Training decoders", [*map(_job, trials)], logs)


def _job(trial: Trial) -> Job:
    cell, part = trial.cell, trial.cell.part
    settings: dict[str, str | float] = {
        "dataset": cell.dataset,
        "protocol": cell.protocol,
        "participant": cell.participant,
        "role": part.role,
        "encoder": part.encoder or "",
        "colour_encoder": part.colour_encoder or "",
        "seed": cell.seed,
        **dict(cell.arm),
    }
    work = partial(_run, trial)
    needs = (trial.signals, memory_for([trial]))
    return Job(trial.decoder.name, trial.predictions.key, settings, *needs, work, trial.team_size)


def _run(*arguments: Any) -> None:
    from cube_ray.pipeline.trial_runner import run_trial  # the driver never imports torch

    run_trial(*arguments)
