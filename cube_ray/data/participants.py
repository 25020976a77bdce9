"""Settles which of a participant's rows become which signals, and how."""

from collections.abc import Mapping, Sequence

from cube_ray.config import Dataset
from cube_ray.data.cohort import Participant
from cube_ray.data.layouts import Layout
from cube_ray.data.recipe import VERSION, Recipe
from cube_ray.data.recording import Cut, Recording, Split
from cube_ray.data.repetitions import check_limits, limits_of
from cube_ray.data.splits import FEWEST_IMAGES
from cube_ray.errors import InputError

BASE_MEMORY = 400 << 20  # Python, NumPy and MNE


def describe_participant(
    person: str,
    recording: Recording,
    layout: Layout,
    dataset: Dataset,
    order: Sequence[str],
    splits: Mapping[str, Split],
    cut: Cut,
) -> Participant:
    seen = {row.image for row in recording.rows if row}
    train = [image for image in order if image in seen and splits[image] == "train"]
    test = [image for image in order if image in seen and splits[image] == "test"]
    if min(len(train), len(test)) < FEWEST_IMAGES:
        raise InputError(
            f"{person} has {len(train)} training and {len(test)} test images, and needs at least "
            f"{FEWEST_IMAGES} of each. Change the split or `test_share`, or leave them out."
        )
    position = {image: index for index, image in enumerate(train + test)}
    whiten = layout == "raw" if dataset.whiten is None else dataset.whiten
    recipe = Recipe(
        version=VERSION,
        layout=layout,
        channels=list(cut.channels),
        times=list(cut.times),
        sfreq=float(cut.sfreq),
        destinations=[position[row.image] if row else -1 for row in recording.rows],
        train=len(train),
        test=len(test),
        scaling="whiten" if whiten else "as published" if recording.standardised else "standardise",
    )
    if limits := limits_of(dataset):
        check_limits(limits, person, recording, splits)
        recipe["repetitions"] = limits
    signal_bytes = 4 * len(position) * len(cut.channels) * len(cut.times)
    memory = BASE_MEMORY + recording.working_memory + signal_bytes
    return Participant(person, recording.files, recipe, tuple(train), tuple(test), memory)
