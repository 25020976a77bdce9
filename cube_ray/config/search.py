"""Settings that are chosen on validation, and the choices that were made."""

from typing import Annotated, Any

from pydantic import (
    Discriminator,
    Field,
    JsonValue,
    StrictBool,
    StrictInt,
    Tag,
    field_validator,
    model_validator,
)

from cube_ray.config.base import Count, Name, Number, Protocol, Seed, Settings, Variant
from cube_ray.config.training import Training


class Validation(Settings):
    share: Annotated[Number, Field(gt=0, le=0.5)] = 0.1
    """The share of training concepts that choices are made on."""
    seed: Seed = 0
    """Picks those concepts."""


class Range(Settings):
    low: StrictInt | Number
    high: StrictInt | Number
    log: StrictBool = False

    @model_validator(mode="after")
    def _check_order(self) -> "Range":
        if self.low >= self.high:
            raise ValueError("`low` must be below `high`")
        if self.log and self.low <= 0:
            raise ValueError("with `log`, `low` must be above 0")
        return self


def _form(given: Any) -> str:
    return "list" if isinstance(given, list | tuple) else "range"


Options = Annotated[tuple[JsonValue, ...], Field(min_length=1)]
Dimension = Annotated[
    Annotated[Options, Tag("list")] | Annotated[Range, Tag("range")], Discriminator(_form)
]


class Search(Settings):
    space: dict[str, Dimension] = Field(default_factory=dict)
    """Dotted settings under `training`, `target` or `decoder`, each with a list of values or
    `{low, high, log}`. Whole ends give whole numbers, except for the fractions of `training`."""
    trials: Annotated[Count, Field(le=1000)] = 20
    """Candidates for each fold. If lists alone give no more, each combination is tried once."""
    round_size: Count = 4
    """Candidates of a fold that run side by side. Each round learns from those before it."""
    choose_epoch: StrictBool = True
    """Choose `training.epochs` too, up to its value, from the validation curve."""
    early_stopping: StrictBool = True
    """Stop a candidate that is below the median of the earlier rounds."""
    variant: Variant | None = None
    """Whose retrieval is scored, with the headline encoders. Default: `colour` if the study has
    it, otherwise its first."""
    seed: Seed = 0
    """Of Optuna's sampler."""

    @property
    def representatives(self) -> dict[str, tuple]:
        """Each setting's values; of a range, its ends."""
        return {
            name: (each.low, each.high) if isinstance(each, Range) else each
            for name, each in self.space.items()
        }

    def one_at_a_time(self) -> list[dict[str, Any]]:
        """The first of every setting's representatives, and then each other one in its place."""
        values = self.representatives
        first = {name: each[0] for name, each in values.items()}
        return [first, *(first | {name: v} for name, each in values.items() for v in each[1:])]

    @field_validator("space")
    @classmethod
    def _keep_fractions(cls, space: dict[str, Any]) -> dict[str, Any]:
        """A range with whole ends gives whole numbers, but `weight_decay` from 0 to 1 must not."""
        for name, values in space.items():
            field = Training.model_fields.get(name.removeprefix("training."))
            if field and "float" in str(field.annotation) and isinstance(values, Range):
                space[name] = values.model_copy(update={"high": float(values.high)})
        return space


class Choice(Settings):
    """What `cube-ray tune` chose for one fold."""

    dataset: Name
    protocol: Protocol
    participant: Name
    arm: dict[str, str] = Field(default_factory=dict)
    settings: dict[str, JsonValue]
    validated_on: str  # stands for the fold's data, and the settings that were not searched
