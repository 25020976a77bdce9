"""What a decoder learns from. It holds no test data, so nothing can be learnt from any."""

from dataclasses import dataclass, replace

from torch import Tensor

from cube_ray.config.recipe import Recipe
from cube_ray.decoding.features import Features
from cube_ray.decoding.models import Blueprint
from cube_ray.decoding.networks import SignalShape
from cube_ray.decoding.own_code import OwnCode


@dataclass(frozen=True)
class TrainingSet:
    """Tensors on the training device. `signals` is in the precision to train in."""

    signals: Tensor  # [samples, channels, times]
    images: Tensor  # [samples]: each sample's row in `targets` and `colours`
    # Fixed ones are [views, images, width], of unit length. Three views use the blur prior.
    targets: Tensor | Features
    colours: Tensor | None  # [images, 13], NaN where unlabelled; None for no projector

    @property
    def features(self) -> Features:
        if isinstance(self.targets, Features):
            return self.targets
        return Features([[view] for view in self.targets], self.targets.device)

    def select(self, samples: Tensor) -> "TrainingSet":
        return replace(self, signals=self.signals[samples], images=self.images[samples])

    def blueprint(
        self, recipe: Recipe, sfreq: float | None = None, code: OwnCode | None = None
    ) -> Blueprint:
        _, n_chans, n_times = self.signals.shape
        signals = SignalShape(n_chans, n_times, sfreq)
        return Blueprint(recipe, signals, self.features.shapes, self.colours is not None, code)
