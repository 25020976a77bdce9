"""Where a data set is, and which part of it a study uses."""

from pydantic import model_validator

from cube_ray.config.base import Location, Name, Settings, Several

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
    """The channels to decode from. Default: the paper's 17 for `things-eeg2`, otherwise all."""
    window: tuple[float, float] | None = None
    """Start and end in seconds. Default: 0 to 1 for THINGS, otherwise the whole epoch."""

    @model_validator(mode="after")
    def _check_window(self) -> "Dataset":
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("`window` must be [start, end] in seconds, with start before end")
        return self
