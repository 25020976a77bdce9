"""What a decoder is aligned to, and which network it is."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, StrictBool, ValidationError, field_validator, model_validator

from cube_ray.config.base import Count, Number, Settings, Several, nearest
from cube_ray.config.explaining import explain
from cube_ray.config.training import Training

IMPORT_PATH = re.compile(r"\w+(\.\w+)*:\w+")
MEG_FILTERS = {"filters": 50, "width": 150, "non_negative": False, "batch_norm": False}
# A decoder and its schedule belong together: under another's, accuracy can halve.
SCHEDULES: dict[str, dict[str, Any]] = {
    "spatial_filters": {
        "epochs": 150,
        "learning_rate": 1e-3,
        "weight_decay": 1e-2,
        "logit_scale": 1.0,
    }
}


class Target(Settings):
    kind: Literal["embedding", "patch_mean", "patch_grid", "blur_mix"] = "embedding"
    """The encoder's output, as in the paper, or one of the learned targets."""
    layer: Count | dict[str, Count] | None = None
    """For `patch_mean` and `patch_grid`: a ResNet's stage or a ViT's block, counted from 1.
    A mapping gives each encoder its own."""
    width: Annotated[Count, Field(le=16_384)] = 1024
    """For `patch_mean` and `patch_grid`: the outputs of the linear map."""
    blurs: Several[Annotated[Count, Field(le=255)]] = (1, 3, 9, 15, 21, 27, 33, 39, 45, 51, 57, 63)
    """For `blur_mix`: the Gaussian kernels, odd and in pixels. 1 is no blur."""
    view: Literal["foveated", "plain"] | None = None
    """What the image decoder's encoder is shown. Default: `foveated`, with the blur prior, for
    `embedding`, and otherwise `plain`."""

    @property
    def is_fixed(self) -> bool:
        return self.kind == "embedding"

    @property
    def uses_layer(self) -> bool:
        return self.kind in ("patch_mean", "patch_grid")

    @property
    def is_foveated(self) -> bool:
        return self.view == "foveated" if self.view else self.is_fixed

    def layer_of(self, encoder: str) -> int | None:
        return self.layer.get(encoder) if isinstance(self.layer, dict) else self.layer

    @field_validator("blurs")
    @classmethod
    def _check_odd(cls, blurs: tuple[int, ...]) -> tuple[int, ...]:
        if even := [kernel for kernel in blurs if kernel % 2 == 0]:
            raise ValueError(f"kernels are odd, and {even[0]} is not")
        return blurs


class SpatialFilterOptions(Settings):
    filters: Count = 25
    """Spatial filters. For `things-meg`, 50."""
    width: Count = 200
    """Of the temporal MLP that the filters share. For `things-meg`, 150."""
    non_negative: StrictBool = True
    """Keep the filters' weights non-negative. Not for `things-meg`."""
    batch_norm: StrictBool = True
    """Normalise the filters' outputs. Not for `things-meg`."""


class RidgeOptions(Settings):
    penalties: Several[Annotated[Number, Field(ge=1e-3)]] = (0.01, 0.1, 1, 10, 100, 1000)
    """To choose from on validation, in units of the mean diagonal of the signals' Gram matrix."""


BUILT_IN: dict[str, type[Settings]] = {
    "mlp": Settings,
    "spatial_filters": SpatialFilterOptions,
    "ridge": RidgeOptions,
}


class Network(Settings):
    kind: str = "mlp"
    """`mlp`, `spatial_filters`, `ridge`, or your own `torch.nn.Module` as `module:Class`."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for it."""

    @property
    def is_own(self) -> bool:
        return self.kind not in BUILT_IN

    @property
    def is_ridge(self) -> bool:
        return self.kind == "ridge"

    def ignores(self, setting: str) -> bool:
        """Whether this setting of `training` has no effect on it."""
        if self.is_ridge:
            return setting != "projector_weight"
        return setting == "dropout" and self.kind != "mlp"

    @model_validator(mode="after")
    def _check_kind(self) -> "Network":
        if self.is_own and not IMPORT_PATH.fullmatch(self.kind):
            raise ValueError(
                f"`{self.kind}` is not a decoder; {nearest(self.kind, BUILT_IN)} "
                "Name your own as `module:Class`"
            )
        if self.kind == "mlp" and self.options:
            raise ValueError("`mlp` takes no `options`; its settings are under `training`")
        if not self.is_own:
            try:
                BUILT_IN[self.kind].model_validate(self.options)
            except ValidationError as error:
                raise ValueError(f"in `options`, {'; '.join(explain(error))}") from None
        return self


@dataclass(frozen=True)
class Recipe:
    """A target, a decoder and a schedule. The defaults are the paper's."""

    target: Target = field(default_factory=Target)
    network: Network = field(default_factory=Network)
    training: Training = field(default_factory=Training)
