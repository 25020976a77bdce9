"""A whole study: its data, its grid and the settings of each stage."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, ValidationError, model_validator

from cube_ray.config.axes import MOST_ARMS, Axes, Labels, combinations, in_words
from cube_ray.config.base import (
    Count,
    Location,
    Name,
    Number,
    Protocol,
    Seed,
    Settings,
    Several,
    Variant,
    nearest,
)
from cube_ray.config.changes import with_setting
from cube_ray.config.datasets import THINGS_MEG, Dataset
from cube_ray.config.explaining import explain
from cube_ray.config.recipe import BUILT_IN, MEG_FILTERS, SCHEDULES, Network, Recipe, Target
from cube_ray.config.search import Choice, Search, Validation
from cube_ray.config.sense import check_axes_are_not_searched, check_effect, check_sense
from cube_ray.config.training import Training
from cube_ray.config.vision import PAPER_ENCODERS, Embedding, NamedEncoder, Segmentation

Experiment = Literal["objects", "colour", "time"]
Seconds = Annotated[Number, Field(gt=0, le=5)]  # more is surely meant as milliseconds
RECIPE_SECTIONS = ("training", "target", "decoder")


class Headline(Settings):
    encoder: str | None = None
    """Of the image decoder. Default: RN50 if the study has it, otherwise its first encoder."""
    colour_encoder: str | None = None
    """Of the colour decoder. Default: coca_ViT-L-14 if the study has it, otherwise its first."""


class TimeCourse(Settings):
    width: Seconds = 0.1
    """Length of a window in seconds. Windows that end sooner than this start at 0."""
    step: Seconds = 0.1
    """Seconds between the ends of full-length windows."""
    early_stride: Count = 1
    """Samples between the ends of the earlier, shorter windows."""


@dataclass(frozen=True)
class Arm:
    """The study at one value of each axis."""

    labels: Labels
    study: "Study"


class Study(Settings):
    name: Name
    """The report goes to `<store>/reports/<name>`."""
    store: Location
    """A folder or `s3://bucket/prefix`. Studies that share it share finished work.
    `CUBE_RAY_STORE`, if set, takes the place of a folder."""
    datasets: Annotated[dict[Name, Dataset], Field(min_length=1)]
    """`things-eeg2` and `things-meg` bring the paper's channels and window."""
    fetch: StrictBool = False
    """Where THINGS data is not at the locations given, use that in `<store>/data`, and download
    what is missing."""
    encoders: Several[NamedEncoder] = Field(default=tuple(PAPER_ENCODERS), validate_default=True)
    """The paper's by name, others as `ARCHITECTURE:WEIGHTS` or as a mapping."""
    headline: Headline = Headline()
    """The pair of encoders that the main tables show, fixed before any score is seen."""
    experiments: Several[Experiment] = ("objects", "colour", "time")
    """Which of the paper's experiments to run."""
    protocols: Several[Protocol] = ("intra", "inter")
    """Train on the participant who is tested, or on all the others."""
    variants: Several[Variant] = ("image", "grey", "colour")
    """Which decoders are combined to retrieve objects."""
    seeds: Several[Seed] = (0,)
    """Each decoder is trained once for each."""
    axes: Axes = Field(default_factory=dict)
    """Further axes of the grid: a dotted setting with its values, or a name with named groups of
    settings. See [Recipes](recipes.md#axes)."""
    modules: Location | None = None
    """The folder in which your own decoder's module is looked for, before the installed ones."""
    checkpoint_seconds: Annotated[Number, Field(ge=0)] = 120
    """A training saves its state this often, at the end of an epoch."""
    segmentation: Segmentation = Segmentation()
    embedding: Embedding = Embedding()
    target: Target = Target()
    decoder: Network = Network()
    training: Training = Training()
    time: TimeCourse = TimeCourse()
    validation: Validation = Validation()
    search: Search | None = None
    """What `cube-ray tune` chooses. See [Recipes](recipes.md#choosing-on-validation)."""
    chosen: tuple[Choice, ...] = ()
    """Each fold's settings, as `cube-ray tune` writes them."""

    @property
    def encoder_names(self) -> tuple[str, ...]:
        return tuple(encoder.name for encoder in self.encoders)

    @property
    def headline_pair(self) -> tuple[str, str]:
        """The encoders of the headline's image decoder and colour decoder."""
        names = self.encoder_names

        def choose(given: str | None, published: str) -> str:
            return given or (published if published in names else names[0])

        return (
            choose(self.headline.encoder, "RN50"),
            choose(self.headline.colour_encoder, "coca_ViT-L-14"),
        )

    @property
    def arms(self) -> tuple[Arm, ...]:
        """One for each combination of the axes' values; without axes, the study itself."""
        return tuple(
            Arm(labels, self.changed(changes | {"axes": {}}, f"with {in_words(labels)}"))
            if labels
            else Arm((), self)
            for labels, changes in combinations(self.axes)
        )

    def recipe(self, dataset: str) -> Recipe:
        """With the options of a built-in decoder spelled out."""
        network = self.decoder
        if not network.is_own:
            for_meg = (
                MEG_FILTERS if (network.kind, dataset) == ("spatial_filters", THINGS_MEG) else {}
            )
            options = BUILT_IN[network.kind].model_validate(for_meg | network.options)
            network = Network(kind=network.kind, options=options.model_dump(mode="json"))
        return Recipe(self.target, network, self.training)

    def changed(self, changes: Mapping[str, Any], context: str = "changed") -> "Study":
        """A checked copy with other values for some dotted settings. Raises ValueError."""
        given = self.model_dump(exclude_unset=True, exclude={"chosen"})
        for name, value in changes.items():
            section, _, rest = name.partition(".")
            if (
                section == "datasets"
                and rest
                and (dataset := rest.split(".")[0]) not in given[section]
            ):
                raise ValueError(
                    f"no data set is called `{dataset}`; {nearest(dataset, self.datasets)}"
                )
            given = with_setting(given, name, value)
        try:
            return Study.model_validate(given)
        except ValidationError as error:
            raise ValueError(f"{context}: {'; '.join(explain(error))}") from None

    def with_recipe(self, changes: Mapping[str, Any], context: str = "changed") -> "Study":
        """`changed`, for a candidate or a choice: the data and the grid stay as they are."""
        for name in changes:
            if name.split(".")[0] not in RECIPE_SECTIONS:
                raise ValueError(
                    f"{context}: only settings under `training`, `target` and `decoder` can be "
                    f"chosen, not `{name}`"
                )
        return self.changed({**changes, "search": None}, context)

    @model_validator(mode="after")
    def _follow_the_decoders_schedule(self) -> "Study":
        given = self.training.model_dump(exclude_unset=True)
        if schedule := SCHEDULES.get(self.decoder.kind):
            # Still marked as not given, so that another decoder along an axis gets its own.
            filled = Training.model_construct(set(given), **schedule | given)
            object.__setattr__(self, "training", filled)
        return self

    @model_validator(mode="after")
    def _check_every_combination(self) -> "Study":
        arms = {frozenset(arm.labels): arm for arm in self.arms}
        check_effect(self.axes, [arm.study for arm in arms.values()])
        for each in arms.values():
            check_axes_are_not_searched(self, each)
        if not self.axes:
            check_sense(self)
            if self.search:
                corners = [self.with_recipe(c, "in `search.space`") for c in _corners(self.search)]
                check_effect(self.search.space, corners)
        for choice in self.chosen:
            if arm := arms.get(frozenset(choice.arm.items())):
                arm.study.with_recipe(choice.settings, f"in `chosen`, for {choice.participant}")
        return self


def _corners(search: Search) -> Iterator[dict[str, Any]]:
    """Each value on its own, and then their combinations."""
    values = search.representatives
    yield from search.one_at_a_time()
    for corner in islice(product(*values.values()), MOST_ARMS):
        yield dict(zip(values, corner, strict=True))
