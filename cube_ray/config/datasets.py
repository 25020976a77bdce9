"""Where a data set is, and which part of it a study uses."""

from typing import Annotated

from pydantic import Field, model_validator

from cube_ray.config.base import Count, Location, Name, Settings, Several

THINGS_EEG = "things-eeg2"
THINGS_MEG = "things-meg"


class Dataset(Settings):
    recordings: Location
    """The folder of recordings. Its layout is recognised from the files."""
    images: Location
    """The folder of stimulus images."""
    colours: Location | None = None
    """Human colour labels. Without them, decoders have no colour projector."""
    participants: Several[Name] | None = None
    """The participants to use. Default: all that are found."""
    channels: Several[str] | None = None
    """The channels to decode from, or `all`. Default: the paper's 17 for `things-eeg2`,
    otherwise all."""
    window: tuple[float, float] | None = None
    """Start and end in seconds, both kept. Default: 0 to 1 for THINGS, otherwise the epoch."""
    train_repetitions: Count | None = None
    """Average only the first so many trials of each training image. Default: all."""
    test_repetitions: Count | None = None
    """The same for each test image."""
    whiten: bool | None = None
    """Whiten the channels by the training trials' covariance. Default: only raw THINGS-EEG2."""
    image_column: str = "image"
    """The column of the epochs' metadata that names each trial's image."""
    split_column: str = "split"
    """The column that says `train` or `test`. Without one, whole concepts are held out."""
    concept_column: str = "concept"
    """The column that names each image's concept. Without one, each image is a concept."""
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The share of concepts to hold out, where the recordings name no split."""
    split_seed: Annotated[int, Field(strict=True, ge=0)] = 0
    """Picks the held-out concepts, for all participants and training seeds alike."""
    simulated: bool = False
    """Say in every result that the recordings are simulated. The demo's files say so themselves."""

    @model_validator(mode="after")
    def _check_window(self) -> "Dataset":
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("`window` must be [start, end] in seconds, with start before end")
        return self
