"""Whether a cohort is the data of the paper, so that its results may stand beside the paper's."""

from collections.abc import Mapping

from cube_ray.config.datasets import THINGS_EEG, THINGS_MEG
from cube_ray.data.cohort import Cohort
from cube_ray.data.recording import Recording
from cube_ray.data.things import EEG_TRAINING_IMAGES, PAPER_CHANNELS


def is_whole(name: str, cohort: Cohort, recordings: Mapping[str, Recording]) -> bool:
    """Whether decoders get what the paper's did."""
    if cohort.simulated or cohort.times[0] != 0:
        return False
    sizes = {(len(each.train), len(each.test)) for each in cohort.participants}
    shape = (len(cohort.participants), sizes, cohort.sfreq, len(cohort.times))
    if name == THINGS_EEG:
        return (
            shape == (10, {(EEG_TRAINING_IMAGES, 200)}, 250, 250)
            and set(cohort.channels) == set(PAPER_CHANNELS)
            and all(each.repetitions == {"train": 4, "test": 80} for each in recordings.values())
        )
    return (
        name == THINGS_MEG
        and shape == (4, {(19_848, 200)}, 200, 201)
        and len(cohort.channels) == 271
        and all(each.standardised for each in recordings.values())
        and all(
            each.repetitions in (None, {"train": 1, "test": 12}) for each in recordings.values()
        )
    )
