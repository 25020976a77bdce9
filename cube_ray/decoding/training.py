"""The gradient loop. It is given no test data, so it cannot learn from any."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cube_ray.config import Training
from cube_ray.decoding.blur_prior import BlurPrior
from cube_ray.decoding.graphs import replayed
from cube_ray.decoding.losses import colour_loss, contrastive_loss
from cube_ray.decoding.models import Decoder
from cube_ray.errors import WorkFailed

SMALLEST_IMPROVEMENT = 0.001  # of the training loss, for `patience`


@dataclass(frozen=True)
class TrainingSet:
    """Tensors on the training device. `signals` is in the precision to train in."""

    signals: Tensor  # [samples, channels, times]
    images: Tensor  # [samples]: each sample's row in `targets` and `colours`
    targets: Tensor  # [views, images, width], of unit length; three views use the blur prior
    colours: Tensor | None  # [images, 13], NaN where unlabelled; None for no projector


class Trainer:
    """One decoder's training. `seed` fixes its first weights, its batches and its dropout."""

    def __init__(
        self,
        data: TrainingSet,
        settings: Training,
        seed: tuple[int, ...],
        *,
        contrastive: bool = True,
    ) -> None:
        self.data, self.settings, self.seed, self.contrastive = data, settings, seed, contrastive
        self.device = data.signals.device
        samples, channels, times = data.signals.shape
        on_gpu = self.device.type == "cuda"
        self._reseed(0)
        self.decoder = Decoder(
            channels, times, data.targets.shape[-1], settings, projects=data.colours is not None
        ).to(self.device)
        self.prior = BlurPrior(samples).to(self.device) if len(data.targets) > 1 else None
        self.optimiser = torch.optim.AdamW(
            self.decoder.parameters(),
            lr=settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
            capturable=on_gpu,
        )
        self.losses: list[float] = []  # the mean over samples, for each finished epoch
        self._loss_sum = torch.zeros((), device=self.device)

    def epochs(self) -> Iterator[float]:
        """Train, yielding each epoch's loss. Only here does the host wait for the device."""
        step = replayed(self.step) if self.device.type == "cuda" else self.step
        samples = len(self.data.signals)
        while len(self.losses) < self.settings.epochs and not self._has_stalled():
            self._reseed(len(self.losses) + 1)
            self._loss_sum.zero_()
            for rows in torch.randperm(samples).to(self.device).split(self.settings.batch_size):
                step(rows)
            self.losses.append(self._loss_sum.item() / samples)
            if not math.isfinite(self.losses[-1]):
                raise WorkFailed(
                    f"the loss became {self.losses[-1]} in epoch {len(self.losses)}; "
                    "lower `training.learning_rate`"
                )
            yield self.losses[-1]

    def step(self, rows: Tensor) -> None:
        self.optimiser.zero_grad()
        loss = self._loss(rows)
        loss.backward()
        self.optimiser.step()
        self._loss_sum.add_(loss.detach(), alpha=len(rows))

    def _loss(self, rows: Tensor) -> Tensor:
        data, images = self.data, self.data.images[rows]
        lower = data.signals.dtype == torch.bfloat16
        with torch.autocast(self.device.type, torch.bfloat16, enabled=lower, cache_enabled=False):
            embedding, colour_logits = self.decoder(data.signals.index_select(0, rows))
            terms = [self._contrast(embedding, rows, images)] if self.contrastive else []
        if data.colours is not None:
            loss = colour_loss(colour_logits.float(), data.colours[images])
            terms.append(self.settings.projector_weight * loss)
        return sum(terms[1:], terms[0])

    def _contrast(self, embedding: Tensor, rows: Tensor, images: Tensor) -> Tensor:
        if self.prior:
            images = images + self.prior.levels[rows] * self.data.targets.shape[1]
        targets = self.data.targets.flatten(0, 1).index_select(0, images)
        if self.settings.similarity == "cosine":
            embedding = F.normalize(embedding)
        logits = F.softplus(self.decoder.logit_scale) * (embedding @ targets.T).float()
        if self.prior:
            self.prior.update(rows, logits.detach().diagonal())
        return contrastive_loss(logits)

    def _reseed(self, epoch: int) -> None:
        # Each epoch has its own random stream, so its number is all the random state there is.
        torch.manual_seed(int(np.random.SeedSequence([*self.seed, epoch]).generate_state(1)[0]))

    def _has_stalled(self) -> bool:
        best, waited = math.inf, 0
        for loss in self.losses:
            best, waited = (loss, 0) if loss < best - SMALLEST_IMPROVEMENT else (best, waited + 1)
        return self.settings.patience is not None and waited >= self.settings.patience
