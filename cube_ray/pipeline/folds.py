"""A fold is one participant's test under one protocol. Settings are chosen fold by fold."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cube_ray.config import Study
from cube_ray.config.axes import in_words
from cube_ray.config.base import Protocol
from cube_ray.config.search import Choice
from cube_ray.config.study import Arm
from cube_ray.errors import InputError
from cube_ray.pipeline.grid import protocols_of
from cube_ray.pipeline.materials import Material
from cube_ray.store.keys import key_of

TUNE_AGAIN = "Run `cube-ray tune` again, or remove `chosen`."


@dataclass(frozen=True, eq=False)
class Fold:
    arm: Arm
    material: Material
    protocol: Protocol
    participant: str

    @property
    def trained_on(self) -> tuple[str, ...]:
        return self.material.trained_on(self.protocol, self.participant)

    def choice(self, settings: dict[str, Any]) -> Choice:
        study = self.arm.study
        members = [self.material.members[name] for name in self.trained_on]
        basis = {
            "data": [(each.signals.key, each.train_images) for each in members],
            "recipe": [study.target.model_dump(), study.decoder.model_dump()],
            "training": study.training.model_dump(exclude={"workers"}),
            "encoders": study.headline_pair,
        }
        return Choice(
            dataset=self.material.name,
            protocol=self.protocol,
            participant=self.participant,
            arm=dict(self.arm.labels),
            settings=settings,
            validated_on=key_of(basis),
        )

    def __str__(self) -> str:
        words = (self.material.name, self.protocol, self.participant, in_words(self.arm.labels))
        return " ".join(filter(None, words))


def folds_of(arm: Arm, material: Material) -> Iterator[Fold]:
    for protocol in protocols_of(arm.study, material.cohort):
        yield from (Fold(arm, material, protocol, name) for name in material.members)


class Choices:
    """A study's `chosen`, which holds only for the data and the recipe that it was chosen on.

    With another split, what was validated on could be today's test images.
    """

    def __init__(self, study: Study) -> None:
        if any(set(choice.arm) != set(study.axes) for choice in study.chosen):
            raise InputError(f"`chosen` was made for other `axes`. {TUNE_AGAIN}")
        self._by_fold = {_place(choice): choice for choice in study.chosen}
        self._arms = {frozenset(choice.arm.items()) for choice in study.chosen}

    def study_for(self, fold: Fold) -> Study:
        is_searched = self._by_fold and fold.arm.study.search
        if not is_searched and frozenset(fold.arm.labels) not in self._arms:
            return fold.arm.study
        expected = fold.choice({})
        choice = self._by_fold.get(_place(expected))
        if choice is None:
            raise InputError(f"`chosen` has nothing for {fold}. {TUNE_AGAIN}")
        if choice.validated_on != expected.validated_on:
            raise InputError(
                f"The choice for {fold} was made with other recordings, training images or "
                f"settings. {TUNE_AGAIN}"
            )
        return fold.arm.study.with_recipe(choice.settings)


def _place(choice: Choice) -> tuple:
    return choice.dataset, choice.protocol, choice.participant, frozenset(choice.arm.items())
