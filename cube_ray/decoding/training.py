"""The gradient loop, for every target and every network."""

import math
import random
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cube_ray.config import Training
from cube_ray.config.recipe import Recipe
from cube_ray.decoding.blur_prior import BlurPrior
from cube_ray.decoding.features import Features
from cube_ray.decoding.graphs import replayed
from cube_ray.decoding.losses import colour_loss, contrastive_loss
from cube_ray.decoding.models import Blueprint, GradientDecoder
from cube_ray.decoding.team import ALONE, Team
from cube_ray.decoding.training_set import TrainingSet
from cube_ray.errors import WorkFailed

SMALLEST_IMPROVEMENT = 0.001  # of the training loss, for `patience`


class Diverged(WorkFailed):
    """The loss stopped being a number."""


class Trainer:
    """One decoder's training; without a `blueprint`, the paper's decoder.

    `seed` fixes its first weights, its batches and its dropout.
    """

    def __init__(
        self,
        data: TrainingSet,
        settings: Training,
        seed: tuple[int, ...],
        *,
        blueprint: Blueprint | None = None,
        contrastive: bool = True,
        team: Team = ALONE,
    ) -> None:
        self.data, self.seed, self.contrastive, self.team = data, seed, contrastive, team
        blueprint = blueprint or data.blueprint(Recipe(training=settings))
        self.recipe, self.settings = blueprint.recipe, settings
        self.device = data.signals.device
        self._reseed(0)
        self.decoder = GradientDecoder(blueprint).to(self.device)
        self.decoder.target.standardise_on(data.features, data.images.unique())
        self.prior = BlurPrior(len(data.signals)).to(self.device) if len(data.targets) > 1 else None
        self.optimiser = torch.optim.AdamW(
            self.decoder.parameters(),
            lr=self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            fused=True,
            capturable=self.device.type == "cuda",
        )
        self.losses: list[float] = []  # the mean over samples, for each finished epoch
        self._loss_sum = torch.zeros((), device=self.device)

    def epochs(self) -> Iterator[float]:
        """Train, yielding each epoch's loss. Only here does the host wait for the device."""
        step = replayed(self.step) if self._can_be_replayed() else self.step
        samples = len(self.data.signals)
        while len(self.losses) < self.settings.epochs and not self._has_stalled():
            self.decoder.train()
            self._reseed(len(self.losses) + 1)
            order = torch.randperm(samples).to(self.device)
            if not self.team.leads:  # the same batches, and dropout of its own
                self._reseed(len(self.losses) + 1, self.team.rank)
            self._loss_sum.zero_()
            for rows in order.split(self.settings.batch_size):
                step(rows)
            self.losses.append(self._loss_sum.item() / samples)
            if not math.isfinite(self.losses[-1]):
                raise Diverged(
                    f"the loss became {self.losses[-1]} in epoch {len(self.losses)}; "
                    "lower `training.learning_rate`"
                )
            yield self.losses[-1]

    def step(self, rows: Tensor) -> None:
        self.optimiser.zero_grad()
        loss = self._loss(rows)
        loss.backward()
        self.team.average_gradients(self.decoder.parameters())
        self.optimiser.step()
        self._loss_sum.add_(loss.detach(), alpha=len(rows))

    def state(self) -> dict[str, np.ndarray]:
        """All that `resume` needs, between epochs."""
        parts = {"decoder": self.decoder.state_dict()}
        parts |= {"prior": self.prior.state_dict()} if self.prior else {}
        parts |= {str(n): moments for n, moments in self.optimiser.state_dict()["state"].items()}
        return {"history/losses": np.array(self.losses)} | {
            f"{part}/{name}": tensor.cpu().numpy()
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    def resume(self, state: Mapping[str, np.ndarray]) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for key, array in state.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = torch.tensor(array)
        self.losses = parts["history"]["losses"].tolist()
        self.decoder.load_state_dict(parts["decoder"])
        if self.prior:
            self.prior.load_state_dict(parts["prior"])
        moments = {int(part): tensors for part, tensors in parts.items() if part.isdigit()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def _loss(self, rows: Tensor) -> Tensor:
        data, projector = self.data, self.decoder.projector
        lower = data.signals.dtype == torch.bfloat16
        with torch.autocast(self.device.type, torch.bfloat16, enabled=lower, cache_enabled=False):
            embedding = self.team.share(self._embed_signals, rows)
            colour_logits = projector(embedding) if projector else None
            terms = [self._contrast(embedding, rows)] if self.contrastive else []
        if colour_logits is not None and data.colours is not None:
            loss = colour_loss(colour_logits.float(), data.colours[data.images[rows]])
            terms.append(self.settings.projector_weight * loss)
        return sum(terms[1:], terms[0])

    def _embed_signals(self, rows: Tensor) -> Tensor:
        return self.decoder.network(self.data.signals.index_select(0, rows))

    def _embed_images(self, features: Features, rows: Tensor) -> Tensor:
        views = self.prior.levels[rows] if self.prior else None
        return self.decoder.embed_images(features.take(self.data.images[rows], views))

    def _targets(self, rows: Tensor) -> Tensor:
        targets, images = self.data.targets, self.data.images[rows]
        if isinstance(targets, Features):
            return self.team.share(partial(self._embed_images, targets), rows)
        if self.prior:
            images = images + self.prior.levels[rows] * targets.shape[1]
        return targets.flatten(0, 1).index_select(0, images)

    def _contrast(self, embedding: Tensor, rows: Tensor) -> Tensor:
        targets = self._targets(rows)
        if self.settings.similarity == "cosine":
            embedding = F.normalize(embedding)
        scale = self.settings.logit_scale or F.softplus(self.decoder.logit_scale)
        logits = scale * (embedding @ targets.T).float()
        if self.prior:
            self.prior.update(rows, logits.detach().diagonal())
        return contrastive_loss(logits)

    def _can_be_replayed(self) -> bool:
        """Other steps may wait for the host, for a disk or for the team."""
        is_plain = self.recipe.network.kind == "mlp" and self.recipe.target.is_fixed
        return self.device.type == "cuda" and is_plain and self.team.size == 1

    def _reseed(self, *stream: int) -> None:
        # Each epoch has its own random stream, so its number is all the random state there is.
        seed = int(np.random.SeedSequence([*self.seed, *stream]).generate_state(1)[0])
        torch.manual_seed(seed)
        if self.recipe.network.is_own:  # which may draw from anywhere
            np.random.seed(seed)
            random.seed(seed)

    def _has_stalled(self) -> bool:
        best, waited = math.inf, 0
        for loss in self.losses:
            best, waited = (loss, 0) if loss < best - SMALLEST_IMPROVEMENT else (best, waited + 1)
        return self.settings.patience is not None and waited >= self.settings.patience
