"""What a worker does with a trial. No Ray here, so it also runs, and is timed, alone."""

from typing import Any

import torch

from cube_ray.decoding.inference import apply_decoder, embed_gallery
from cube_ray.decoding.models import Blueprint, Decoder
from cube_ray.decoding.ridge import fit_ridge
from cube_ray.decoding.team import ALONE, Team
from cube_ray.decoding.training import Trainer
from cube_ray.decoding.training_set import TrainingSet
from cube_ray.devices import describe
from cube_ray.pipeline.checkpoints import Checkpoints
from cube_ray.pipeline.curves import OnEpoch
from cube_ray.pipeline.decoder_files import Card, TrainedDecoder
from cube_ray.pipeline.trial_data import TrialData
from cube_ray.pipeline.trials import Trial
from cube_ray.store.node_cache import node_folder


def run_trial(
    trial: Trial, data: TrialData, on_epoch: OnEpoch = lambda *_: None, team: Team = ALONE
) -> None:
    """Train, unless the decoder is stored, and store its predictions."""
    if team.agree(trial.decoder.exists):
        decoder = TrainedDecoder.from_stored(*trial.decoder.read(), data.device, trial.code)
    else:
        decoder = _train(trial, data, on_epoch, team)
    if team.leads:
        _predict(trial, decoder, data)


def start_training(
    trial: Trial, training_set: TrainingSet, blueprint: Blueprint, team: Team = ALONE
) -> Trainer:
    seed, part = trial.cell.seed, trial.cell.part
    options: dict[str, Any] = {
        "blueprint": blueprint,
        "contrastive": part.contrastive,
        "team": team,
    }
    return Trainer(training_set, trial.recipe.training, (seed, part.stream), **options)


def blueprint_for(trial: Trial, training_set: TrainingSet) -> Blueprint:
    return training_set.blueprint(trial.recipe, trial.material.cohort.sfreq, trial.code)


def _train(trial: Trial, data: TrialData, on_epoch: OnEpoch, team: Team) -> TrainedDecoder:
    training_set = data.training_set(trial)
    blueprint = blueprint_for(trial, training_set)
    checkpoints = Checkpoints(trial.checkpoint, trial.study.checkpoint_seconds)
    model: Decoder
    history: dict[str, Any]
    if trial.held_out:
        held_out = torch.tensor(trial.held_out.samples, device=data.device)
        model, penalties, _ = fit_ridge(training_set, blueprint, held_out)
        history = {"penalties": penalties}
    else:
        trainer = start_training(trial, training_set, blueprint, team)
        _run_epochs(trainer, checkpoints, on_epoch)
        model, history = trainer.decoder, {"losses": trainer.losses}
    tested = trial.material.members[trial.cell.participant]
    arrays, record = tested.signals.read(["spatial"], node_folder())
    card = Card.of(trial, blueprint, record["input_channels"], model.target.width)
    decoder = TrainedDecoder(card, model, arrays.get("spatial"))
    if team.leads:
        decoder.write(trial.decoder, **history, **describe(data.device, data.dtype(trial)))
        checkpoints.remove()
    return decoder


def _run_epochs(trainer: Trainer, checkpoints: Checkpoints, on_epoch: OnEpoch) -> None:
    if state := trainer.team.agree(checkpoints.last):
        trainer.resume(state)
    for loss in trainer.epochs():
        if trainer.team.leads:
            checkpoints.save_if_due(trainer.state)
        on_epoch(len(trainer.losses), {"loss": loss})


def _predict(trial: Trial, decoder: TrainedDecoder, data: TrialData) -> None:
    tested = trial.material.members[trial.cell.participant]
    signals = tested.signals.read(["test"], node_folder())[0]["test"]
    gallery = None
    if decoder.card.gallery:
        gallery = embed_gallery(decoder.model, data.gallery(trial), torch.tensor(tested.test))
    outputs = apply_decoder(decoder.model, signals[..., slice(*trial.cell.samples)], gallery)
    made_on = describe(data.device, data.dtype(trial))
    trial.predictions.write(outputs, images=tested.participant.test, **made_on)
