"""A whole study: its data, its grid and the settings of each stage."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from cube_ray.config.base import Count, Location, Name, Number, Settings, Several, nearest
from cube_ray.config.datasets import Dataset
from cube_ray.config.training import Training
from cube_ray.config.vision import PAPER_ENCODERS, Embedding, NamedEncoder, Segmentation

Experiment = Literal["objects", "colour", "time"]
Protocol = Literal["intra", "inter"]
Variant = Literal["image", "grey", "colour", "image2", "joined"]
Seconds = Annotated[Number, Field(gt=0, le=5)]  # more is surely meant as milliseconds
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**31)]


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


class Study(Settings):
    name: Name
    """The report goes to `<store>/reports/<name>`."""
    store: Location
    """A folder or `s3://bucket/prefix`. Studies that share it share finished work."""
    datasets: Annotated[dict[Name, Dataset], Field(min_length=1)]
    """`things-eeg2` and `things-meg` bring the paper's channels and window."""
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
    segmentation: Segmentation = Segmentation()
    embedding: Embedding = Embedding()
    training: Training = Training()
    time: TimeCourse = TimeCourse()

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

    @model_validator(mode="after")
    def _check_encoder_names(self) -> "Study":
        names = self.encoder_names
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two `encoders` are called `{name}`; give one its own `name`")
        for name in self.headline_pair:
            if name not in names:
                raise ValueError(
                    f"`headline` names `{name}`, which is not in `encoders`; {nearest(name, names)}"
                )
        return self

    @model_validator(mode="after")
    def _check_projector(self) -> "Study":
        if "colour" in self.experiments and not self.training.projector_weight:
            raise ValueError(
                "the `colour` experiment needs the projector; remove it from `experiments`, "
                "or set `training.projector_weight` above 0"
            )
        return self
