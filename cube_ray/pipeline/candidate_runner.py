"""What a worker does with a candidate. It reads the training signals of the fold, and no others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import torch

from cube_ray.decoding.ridge import fit_ridge
from cube_ray.decoding.training import Diverged
from cube_ray.decoding.training_set import TrainingSet
from cube_ray.decoding.validation import held_out_similarity, mean_reciprocal_rank
from cube_ray.pipeline.candidates import Candidate
from cube_ray.pipeline.checkpoints import Checkpoints
from cube_ray.pipeline.curves import OnEpoch
from cube_ray.pipeline.trial_data import TrialData
from cube_ray.pipeline.trial_runner import blueprint_for, start_training
from cube_ray.pipeline.trials import Trial
from cube_ray.store.units import Arrays


def run_candidate(
    candidate: Candidate, data: TrialData, on_epoch: OnEpoch = lambda *_: None
) -> None:
    first = candidate.trials[0]
    held_out = torch.tensor(candidate.held_out.samples, device=data.device)
    wholes = {trial: data.training_set(trial) for trial in candidate.trials}
    checkpoints = Checkpoints(candidate.checkpoint, first.study.checkpoint_seconds)
    is_ridge = first.recipe.network.is_ridge
    curve = _solve(wholes, held_out) if is_ridge else _train(wholes, held_out, checkpoints)
    scores, ending = [], "finished"
    try:
        for epoch, score in enumerate(curve, 1):
            scores.append(score)
            on_epoch(epoch, {"validation": score})
            if candidate.is_hopeless(epoch, score):
                ending = "stopped"
                break
    except Diverged:  # a finding about these settings, and no fault of the run
        ending = "diverged"
    candidate.curve.write({"scores": np.array(scores)}, ending=ending)
    checkpoints.remove()


def _solve(wholes: dict[Trial, TrainingSet], held_out: torch.Tensor) -> Iterator[float]:
    fits = [fit_ridge(data, blueprint_for(trial, data), held_out) for trial, data in wholes.items()]
    similarity = np.sum([fit.held_out_similarity for fit in fits], 0)
    yield mean_reciprocal_rank(similarity, next(iter(wholes.values())).images[held_out])


def _train(
    wholes: dict[Trial, TrainingSet], held_out: torch.Tensor, checkpoints: Checkpoints
) -> Iterator[float]:
    """The score after each epoch, from the first. The decoders advance together."""
    sets = list(wholes.values())
    trainers = [
        start_training(trial, data, blueprint_for(trial, data))
        for trial, data in zip(wholes, _select(sets, ~held_out), strict=True)
    ]
    validations = _select(sets, held_out)
    scores: list[float] = []

    def state() -> Arrays:
        own = {f"{n}:{k}": v for n, each in enumerate(trainers) for k, v in each.state().items()}
        return own | {"scores": np.array(scores)}

    if last := checkpoints.last():
        scores += last["scores"].tolist()
        for n, trainer in enumerate(trainers):
            trainer.resume(
                {k.partition(":")[2]: v for k, v in last.items() if k.startswith(f"{n}:")}
            )
        yield from scores
    for _ in zip_longest(*(trainer.epochs() for trainer in trainers)):  # `patience` may end one
        pairs = zip(trainers, validations, strict=True)
        similarity = np.sum([held_out_similarity(each.decoder, data) for each, data in pairs], 0)
        scores.append(mean_reciprocal_rank(similarity, validations[0].images))
        checkpoints.save_if_due(state)
        yield scores[-1]


def _select(sets: Sequence[TrainingSet], samples: torch.Tensor) -> list[TrainingSet]:
    """They differ in their targets alone, so one copy of the signals serves all."""
    chosen = sets[0].select(samples)
    return [replace(chosen, targets=each.targets, colours=each.colours) for each in sets]
