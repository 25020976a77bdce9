"""What a worker does with a trial. No Ray here, so it also runs, and is timed, alone."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch

from cube_ray import files
from cube_ray.config import Study
from cube_ray.decoding.inference import apply_decoder, join_embeddings
from cube_ray.decoding.training import Trainer, TrainingSet
from cube_ray.devices import best_device, choose_dtype, describe
from cube_ray.pipeline.decoder_files import Card, TrainedDecoder
from cube_ray.pipeline.grid import Samples
from cube_ray.pipeline.trials import Material, Trial
from cube_ray.store.tables import ImageTable, by_digest, read_vectors

TABLES_KEPT = {"cpu": 0, "cuda": 40}  # on a GPU, reading targets takes as long as training


class TrialRunner:
    """Keeps signals and targets on the device, for the trials that follow."""

    def __init__(self, study: Study, materials: Mapping[str, Material]) -> None:
        self._study, self._materials = study, materials
        self._device = best_device()
        self._dtype = choose_dtype(study.training.precision, self._device)
        self._downloads = os.path.join(tempfile.gettempdir(), f"cube-ray-{os.getuid()}")
        self._targets = lru_cache(TABLES_KEPT[self._device.type])(self._read_targets)
        self._gallery = lru_cache(64)(self._read_gallery)
        self._signals: dict[tuple[str, tuple[str, ...]], torch.Tensor] = {}

    def run(self, trial: Trial, on_epoch: Callable[[int, float], None]) -> None:
        material = self._materials[trial.cell.dataset]
        tested = material.members[trial.cell.participant]
        location = trial.decoder.location
        if files.filesystem(location).exists(location):
            decoder = TrainedDecoder.from_stored(*trial.decoder.read(), self._device)
        else:
            decoder = self._train(trial, on_epoch)

        signals = tested.signals.read(["test"], self._downloads)[0]["test"]
        gallery = None
        if decoder.card.gallery:
            tables = trial.targets[
                len(trial.targets) // 2
            ]  # the middle blur, where there are three
            parts = [self._gallery(table, trial.cell.dataset)[tested.test] for table in tables]
            gallery = join_embeddings(parts)
        outputs = apply_decoder(decoder.model, signals[..., slice(*trial.cell.samples)], gallery)
        made_on = describe(self._device, self._dtype)
        trial.predictions.write(outputs, images=tested.participant.test, **made_on)

    def _train(self, trial: Trial, on_epoch: Callable[[int, float], None]) -> TrainedDecoder:
        cell = trial.cell
        data = self._training_set(trial)
        seed = (cell.seed, cell.part.stream)
        trainer = Trainer(data, self._study.training, seed, contrastive=cell.part.contrastive)
        for epoch, loss in enumerate(trainer.epochs(), 1):
            on_epoch(epoch, loss)
        tested = self._materials[cell.dataset].members[cell.participant]
        arrays, record = tested.signals.read(["spatial"], self._downloads)
        card = self._card(trial, record["input_channels"], data.targets.shape[-1])
        decoder = TrainedDecoder(card, trainer.decoder, arrays.get("spatial"))
        decoder.write(trial.decoder, trainer.losses, describe(self._device, self._dtype))
        return decoder

    def _training_set(self, trial: Trial) -> TrainingSet:
        dataset = trial.cell.dataset
        material = self._materials[dataset]
        first = material.first_training_image
        images = np.concatenate([material.members[name].train for name in trial.trained_on]) - first
        levels = [[self._targets(table, dataset) for table in level] for level in trial.targets]
        colours = torch.tensor(material.colours[first:], dtype=torch.float32, device=self._device)
        return TrainingSet(
            self._training_signals(dataset, trial.trained_on, trial.cell.samples),
            torch.tensor(images, device=self._device),
            torch.stack([join_embeddings(parts) for parts in levels]),
            colours if trial.projects else None,
        )

    def _training_signals(
        self, dataset: str, participants: tuple[str, ...], samples: Samples
    ) -> torch.Tensor:
        if (dataset, participants) not in self._signals:
            self._signals.clear()  # first, so that two sets never share the device
            self._signals[dataset, participants] = self._read_signals(dataset, participants)
        return self._signals[dataset, participants][..., slice(*samples)].contiguous()

    def _read_signals(self, dataset: str, participants: Sequence[str]) -> torch.Tensor:
        cohort = self._materials[dataset].cohort
        members = [self._materials[dataset].members[name] for name in participants]
        rows = [len(member.train) for member in members]
        shape = (sum(rows), len(cohort.channels), len(cohort.times))
        signals = torch.empty(shape, dtype=self._dtype, device=self._device)
        for member, place in zip(members, signals.split(rows), strict=True):
            place.copy_(
                torch.as_tensor(member.signals.read(["train"], self._downloads)[0]["train"])
            )
        return signals

    def _read_targets(self, table: ImageTable, dataset: str) -> torch.Tensor:
        first = self._materials[dataset].first_training_image
        return self._read_embeddings(table, dataset, slice(first, None)).to(self._dtype)

    def _read_gallery(self, table: ImageTable, dataset: str) -> torch.Tensor:
        first = self._materials[dataset].first_training_image
        return self._read_embeddings(table, dataset, slice(first))

    def _read_embeddings(self, table: ImageTable, dataset: str, images: slice) -> torch.Tensor:
        digests = [image.digest for image in self._materials[dataset].images[images]]
        return torch.as_tensor(read_vectors(by_digest(table.index()), digests), device=self._device)

    def _card(self, trial: Trial, input_channels: Sequence[str], width: int) -> Card:
        study, cell = self._study, trial.cell
        cohort = self._materials[cell.dataset].cohort
        encoders = dict(zip(study.encoder_names, study.encoders, strict=True))
        sources = cell.part.targets[len(trial.targets) // 2] if cell.part.contrastive else ()
        checkpoints = {}
        for (name, _), table in zip(sources, trial.targets[len(trial.targets) // 2], strict=False):
            sam = table.inputs.get("segments", {}).get("segmentation", {})
            checkpoints[encoders[name].checkpoint] = table.inputs["encoder"]["checkpoint"]
            checkpoints[study.segmentation.checkpoint if sam else None] = sam.get("checkpoint")
        return Card(
            role=cell.part.role,
            trained_on=trial.trained_on,
            simulated=cohort.simulated,
            input_channels=tuple(input_channels) or cohort.channels,
            channels=cohort.channels,
            times=cohort.times[slice(*cell.samples)],
            sfreq=cohort.sfreq,
            image_column=study.datasets[cell.dataset].image_column,
            gallery=tuple((encoders[name], view) for name, view in sources),
            checkpoints={file: digest for file, digest in checkpoints.items() if file},
            segmentation=study.segmentation,
            embedding=study.embedding,
            training=study.training,
            width=width,
            projects=trial.projects,
        )
