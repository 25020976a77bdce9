"""What a worker does with a candidate. It reads the training signals of the fold, and no others."""

from collections.abc import Iterator

import numpy as np
import torch

from cube_ray.decoding.ridge import fit_ridge
from cube_ray.decoding.training import Diverged
from cube_ray.decoding.validation import held_out_similarity, mean_reciprocal_rank
from cube_ray.pipeline.candidates import Candidate
from cube_ray.pipeline.curves import OnEpoch
from cube_ray.pipeline.trial_data import TrialData
from cube_ray.pipeline.trial_runner import blueprint_for, start_training
from cube_ray.pipeline.trials import Trial


def run_candidate(
    candidate: Candidate, data: TrialData, on_epoch: OnEpoch = lambda *_: None
) -> None:
    """Its decoders advance together, an epoch at a time."""
    held_out = torch.tensor(candidate.held_out.samples, device=data.device)
    first = candidate.trials[0]
    images = torch.tensor(first.material.training_images(first.trained_on))[held_out.cpu()]
    trainings = [_similarities(trial, data, held_out) for trial in candidate.trials]
    scores, ending = [], "finished"
    try:
        for epoch, similarities in enumerate(_in_step(trainings), 1):
            scores.append(mean_reciprocal_rank(np.sum(similarities, 0), images))
            on_epoch(epoch, {"validation": scores[-1]})
            if candidate.is_hopeless(epoch, scores[-1]):
                ending = "stopped"
                break
    except Diverged:  # a finding about these settings, and no fault of the run
        ending = "diverged"
    candidate.curve.write({"scores": np.array(scores)}, ending=ending)


def _similarities(trial: Trial, data: TrialData, held_out: torch.Tensor) -> Iterator[np.ndarray]:
    """Of the held-out samples with their images, after each epoch of training on the others."""
    whole = data.training_set(trial)
    blueprint = blueprint_for(trial, whole)
    if trial.recipe.network.kind == "ridge":
        yield fit_ridge(whole, blueprint, held_out).held_out_similarity
        return
    trainer, validation = (
        start_training(trial, whole.select(~held_out), blueprint),
        whole.select(held_out),
    )
    for _ in trainer.epochs():
        yield held_out_similarity(trainer.decoder, validation)


def _in_step(trainings: list[Iterator[np.ndarray]]) -> Iterator[list[np.ndarray]]:
    """Until the last has ended. One that `patience` stops sooner keeps its last value."""
    latest: dict[int, np.ndarray] = {}
    while news := {n: v for n, each in enumerate(trainings) if (v := next(each, None)) is not None}:
        latest |= news
        yield list(latest.values())
