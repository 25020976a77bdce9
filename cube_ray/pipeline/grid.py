"""The rows of a study's results, and the decoders that each row combines."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal

from cube_ray.analysis.inputs import Condition
from cube_ray.config import Study
from cube_ray.config.axes import Labels
from cube_ray.config.base import Protocol, Variant
from cube_ray.config.vision import FOVEATED_VIEWS, View
from cube_ray.data.cohort import Cohort
from cube_ray.pipeline.windows import Samples, in_seconds, time_windows

Role = Literal["image", "image2", "colour", "grey", "no_contrastive", "joined"]
Shown = tuple[str, View]  # an encoder's name, and what it is shown


@dataclass(frozen=True)
class Part:
    """What a decoder is trained to do."""

    role: Role
    encoder: str | None = None
    colour_encoder: str | None = None

    def views(self, foveated: bool) -> tuple[tuple[Shown, ...], ...]:
        """For each level of the blur prior, or the only one, what is joined into its target."""
        view: View = "grey" if self.role == "grey" else "colour"
        segments = ((self.colour_encoder, view),) if self.colour_encoder else ()
        if self.encoder is None:
            return (segments,)
        photographs: tuple[View, ...] = FOVEATED_VIEWS if foveated else ("plain",)
        return tuple(((self.encoder, each), *segments) for each in photographs)

    @property
    def contrastive(self) -> bool:
        return self.role != "no_contrastive"

    @property
    def stream(self) -> int:
        """The first and second decoder of a pair draw different random numbers from one seed."""
        return 0 if self.role in ("image", "joined") else 1


@dataclass(frozen=True)
class Cell:
    """One decoder of the grid."""

    dataset: str
    protocol: Protocol
    participant: str  # who is tested
    part: Part
    samples: Samples
    seed: int
    arm: Labels = ()


def expand(
    study: Study, dataset: str, cohort: Cohort, arm: Labels = ()
) -> dict[Condition, tuple[Cell, ...]]:
    """Rows share cells: all 7 x 7 pairs of encoders need only 7 + 7 decoders."""
    rows = {}
    for experiment, protocol, variant, parts, samples in _designs(study, cohort):
        encoder, colour_encoder = parts[0].encoder, parts[-1].colour_encoder
        window = in_seconds(cohort, samples)
        for person, seed in product(cohort.participants, study.seeds):
            who = (dataset, experiment, protocol, person.name)
            rows[Condition(*who, variant, encoder, colour_encoder, window, seed, arm)] = tuple(
                Cell(dataset, protocol, person.name, part, samples, seed, arm) for part in parts
            )
    return rows


def count_rows(study: Study, cohort: Cohort) -> int:
    return len(list(_designs(study, cohort))) * len(cohort.participants) * len(study.seeds)


def omissions(study: Study, cohort: Cohort) -> list[str]:
    """What the study asks for that this data set cannot give."""
    notes = []
    if len(protocols_of(study, cohort)) < len(study.protocols):
        notes.append("`inter` is left out: it needs at least two participants.")
    if "colour" in study.experiments and not _has_colour_score(cohort):
        notes.append("`colour` is left out: it needs colour labels for training and test images.")
    if "time" in study.experiments and not time_windows(study.time, cohort):
        notes.append("`time` is left out: no window after the stimulus fits in the epoch.")
    return notes


Design = tuple[str, Protocol, str, tuple[Part, ...], Samples]


def _designs(study: Study, cohort: Cohort) -> Iterator[Design]:
    protocols, whole = protocols_of(study, cohort), (0, len(cohort.times))
    _, colour_encoder = study.headline_pair
    if "objects" in study.experiments:
        for protocol, variant in product(protocols, study.variants):
            for parts in _pairings(study, variant):
                yield "objects", protocol, variant, parts, whole
    if "colour" in study.experiments and _has_colour_score(cohort):
        roles: tuple[Role, ...] = ("colour", "no_contrastive")
        for protocol, role in product(protocols, roles):
            yield "colour", protocol, role, (Part(role, None, colour_encoder),), whole
    if "time" in study.experiments and protocols:
        cube = headline_parts(study, "colour")
        for samples in time_windows(study.time, cohort):
            yield "time", "intra" if "intra" in protocols else "inter", "colour", cube, samples


def headline_parts(study: Study, variant: Variant) -> tuple[Part, ...]:
    return _parts(variant, *study.headline_pair)


def _pairings(study: Study, variant: Variant) -> list[tuple[Part, ...]]:
    names = study.encoder_names
    pairs = list(product(names, names))
    if variant == "joined":  # each pair is a training of its own, so not all are run
        pairs = [*zip(names, names, strict=True), study.headline_pair]
    return list(dict.fromkeys(_parts(variant, *pair) for pair in pairs))


def _parts(variant: Variant, encoder: str, colour_encoder: str) -> tuple[Part, ...]:
    match variant:
        case "image":
            return (Part("image", encoder),)
        case "image2":
            return Part("image", encoder), Part("image2", encoder)
        case "joined":
            return (Part("joined", encoder, colour_encoder),)
        case _:
            return Part("image", encoder), Part(variant, None, colour_encoder)


def protocols_of(study: Study, cohort: Cohort) -> list[Protocol]:
    return [each for each in study.protocols if each == "intra" or len(cohort.participants) > 1]


def _has_colour_score(cohort: Cohort) -> bool:
    return any(name in cohort.colours for p in cohort.participants for name in p.train) and any(
        name in cohort.colours for p in cohort.participants for name in p.test
    )
