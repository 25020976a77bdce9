"""A worker's signals and targets, kept on its device for the trials that follow."""

from collections.abc import Sequence
from functools import lru_cache

import torch

from cube_ray.decoding.features import Features
from cube_ray.decoding.targets import join_embeddings
from cube_ray.decoding.training_set import TrainingSet
from cube_ray.devices import best_device, choose_dtype
from cube_ray.pipeline.materials import Material
from cube_ray.pipeline.sources import Embeddings
from cube_ray.pipeline.trials import Trial
from cube_ray.store.node_cache import mapped_vectors, node_folder
from cube_ray.store.tables import ImageTable

TABLES_KEPT = 40  # on a GPU, moving the targets there takes as long as training


class TrialData:
    def __init__(self) -> None:
        self.device = best_device()
        self._table = lru_cache(TABLES_KEPT)(self._read_table)
        self._signals: dict[tuple, torch.Tensor] = {}

    def dtype(self, trial: Trial) -> torch.dtype:
        if trial.recipe.network.is_ridge:
            return torch.float32
        return choose_dtype(trial.recipe.training.precision, self.device)

    def training_set(self, trial: Trial) -> TrainingSet:
        material, dtype = trial.material, self.dtype(trial)
        first = material.first_training_image
        tables = [self._tables(level, material, "train") for level in trial.targets]
        targets: torch.Tensor | Features = Features(tables, self.device)
        if trial.recipe.target.is_fixed:
            targets = torch.stack([join_embeddings([t.to(dtype) for t in each]) for each in tables])
        colours = torch.tensor(material.colours[first:], dtype=torch.float32, device=self.device)
        signals = self._training_signals(material, trial.trained_on, dtype)
        return TrainingSet(
            signals[..., slice(*trial.cell.samples)].contiguous(),
            torch.tensor(material.training_images(trial.trained_on) - first, device=self.device),
            targets,
            colours if trial.projects else None,
        )

    def gallery(self, trial: Trial) -> Features:
        """Of all test images, in the order of `Material.images`."""
        return Features([self._tables(trial.gallery, trial.material, "test")], self.device)

    def _tables(
        self, level: Sequence[Embeddings], material: Material, split: str
    ) -> list[torch.Tensor]:
        return [self._table(each.table, material, split) for each in level]

    def _read_table(self, table: ImageTable, material: Material, split: str) -> torch.Tensor:
        first = material.first_training_image
        images = material.images[first:] if split == "train" else material.images[:first]
        rows = torch.from_numpy(mapped_vectors(table, [image.digest for image in images]))
        is_grid = rows.ndim > 2  # which stays on disk
        return rows if is_grid else rows.to(self.device)

    def _training_signals(
        self, material: Material, participants: tuple[str, ...], dtype: torch.dtype
    ) -> torch.Tensor:
        members = [material.members[name] for name in participants]
        key = (dtype, *(member.signals.key for member in members))
        if key not in self._signals:
            self._signals.clear()  # first, so that two sets never share the device
            rows = [len(member.train) for member in members]
            shape = (sum(rows), len(material.cohort.channels), len(material.cohort.times))
            signals = torch.empty(shape, dtype=dtype, device=self.device)
            for member, place in zip(members, signals.split(rows), strict=True):
                place.copy_(
                    torch.as_tensor(member.signals.read(["train"], node_folder())[0]["train"])
                )
            self._signals[key] = signals
        return self._signals[key]
