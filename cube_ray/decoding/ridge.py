"""Ridge regression from signals to a fixed target and to colours, in closed form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cube_ray.config.recipe import RidgeOptions
from cube_ray.decoding.models import Blueprint, RidgeDecoder
from cube_ray.decoding.training_set import TrainingSet
from cube_ray.decoding.validation import mean_reciprocal_rank
from cube_ray.errors import WorkFailed

GRAM_BLOCK = 512


class RidgeFit(NamedTuple):
    decoder: RidgeDecoder
    penalties: dict[str, float]  # those chosen, for the embedding and the colours
    held_out_similarity: np.ndarray  # at that penalty, before the held-out samples were fitted


@torch.no_grad()
def fit_ridge(data: TrainingSet, blueprint: Blueprint, held_out: Tensor) -> RidgeFit:
    """Choose each penalty on the samples marked `held_out`, and then fit on all."""
    penalties = RidgeOptions.model_validate(blueprint.recipe.network.options).penalties
    decoder = RidgeDecoder(blueprint).to(data.signals.device)
    targets = decoder.target(data.features.take(data.images))
    decoder.centre.copy_(targets.mean(0))
    images = data.images[held_out]
    gallery = decoder.embed_images(data.features.take(images.unique()))

    def similarity(predicted: Tensor) -> np.ndarray:
        return (F.normalize(predicted) @ gallery.T).cpu().numpy()

    def retrieval(predicted: Tensor) -> float:
        return mean_reciprocal_rank(similarity(predicted), images)

    regression, chosen = _Regression(data.signals.flatten(1), held_out), {}
    chosen["embedding"], predicted = regression.fit(
        decoder.network, targets - decoder.centre, penalties, retrieval
    )
    if decoder.projector and data.colours is not None:
        shares = data.colours[data.images]
        if not (labelled := ~shares[:, 0].isnan()).all():
            del regression
            shares, held_out = shares[labelled], held_out[labelled]
            regression = _Regression(data.signals.flatten(1)[labelled], held_out)
        chosen["colours"], _ = regression.fit(
            decoder.projector, shares, penalties, lambda p: -F.mse_loss(p, shares[held_out]).item()
        )
    return RidgeFit(decoder, chosen, similarity(predicted))


class _Regression:
    """Solves in the space of the features or of the samples, whichever is smaller."""

    def __init__(self, x: Tensor, held_out: Tensor) -> None:
        if held_out.all() or not held_out.any():
            raise WorkFailed(
                "ridge needs colour labels among both the held-out and the other training "
                "concepts; change `validation.seed` or `validation.share`"
            )
        self._mean, self._held_out = x.mean(0), held_out
        self._x = x - self._mean
        self._is_dual = len(x) < x.shape[1]
        self._gram = _gram(self._x.T if self._is_dual else self._x)
        self._unit = self._gram.trace().item() / x.shape[1]

    def fit(
        self,
        layer: nn.Linear,
        y: Tensor,
        penalties: tuple[float, ...],
        score: Callable[[Tensor], float],
    ) -> tuple[float, Tensor]:
        """Set `layer`. Returns the best penalty, and its predictions for the held-out samples."""
        mean = y.mean(0)
        x, y, held, rest = self._x, y - mean, self._held_out, ~self._held_out
        if self._is_dual:
            whole = y
            gram, right, probe = self._gram[rest][:, rest], y[rest], self._gram[held][:, rest]
        else:
            whole, probe = x.T @ y, x[held]
            gram, right = self._gram - _gram(probe), whole - probe.T @ y[held]
        predictions = {each: probe @ self._solve(gram, right, each) + mean for each in penalties}
        best = max(penalties, key=lambda each: score(predictions[each]))
        del gram
        solution = self._solve(self._gram, whole, best)
        layer.weight.copy_((x.T @ solution if self._is_dual else solution).T)
        layer.bias.copy_(mean - layer.weight @ self._mean)
        return best, predictions[best]

    def _solve(self, gram: Tensor, right: Tensor, penalty: float) -> Tensor:
        penalised = gram.clone()
        penalised.diagonal().add_(penalty * self._unit)
        factor, failed = torch.linalg.cholesky_ex(penalised)
        if failed:
            raise WorkFailed(f"ridge cannot be solved with the penalty {penalty}; use larger ones")
        return torch.cholesky_solve(right, factor)


def _gram(x: Tensor) -> Tensor:
    """`x.T @ x`, with each block off the diagonal computed once."""
    gram = x.new_empty(x.shape[1], x.shape[1])
    for start in range(0, len(gram), GRAM_BLOCK):
        stop = start + GRAM_BLOCK
        block = x[:, start:stop].T @ x[:, :stop]
        gram[start:stop, :stop], gram[:stop, start:stop] = block, block.T
    return gram
