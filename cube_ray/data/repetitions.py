"""Averaging only the first few trials of each image."""

from collections import Counter
from collections.abc import Mapping

from cube_ray.config import Dataset
from cube_ray.data.recording import Recording, Split, some
from cube_ray.errors import InputError

Limits = dict[Split, int]  # trials of each image; a split without a limit is absent


def limits_of(dataset: Dataset) -> Limits:
    given: dict[Split, int | None] = {
        "train": dataset.train_repetitions,
        "test": dataset.test_repetitions,
    }
    return {split: limit for split, limit in given.items() if limit}


def check_limits(
    limits: Limits, person: str, recording: Recording, splits: Mapping[str, Split]
) -> None:
    """From the headers alone."""
    for split, limit in limits.items():
        per_row = recording.repetitions[split] if recording.repetitions else 1
        if per_row == 1 and recording.may_be_averaged:
            raise perhaps_averaged(person, split)
        rows = Counter(row.image for row in recording.rows if row and splits[row.image] == split)
        require_trials({image: per_row * n for image, n in rows.items()}, limit, split, person)


def require_trials(trials: Mapping[str, int], limit: int, split: Split, owner: str) -> None:
    """An average of fewer trials than the setting says would pass for one of that many."""
    if short := sorted(
        (image for image in trials if trials[image] < limit), key=trials.__getitem__
    ):
        raise InputError(
            f"`{split}_repetitions` is {limit}, but {owner} has fewer trials of {some(short, 3)}. "
            f"It can be at most {trials[short[0]]}."
        )


def perhaps_averaged(owner: str, split: Split) -> InputError:
    return InputError(
        f"`{split}_repetitions` needs single trials, but {owner} has one response for each image, "
        "which may be an average already. Remove the setting, or use files with all trials."
    )
