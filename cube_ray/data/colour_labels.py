"""Human colour labels: for each image, the share of raters who chose each colour."""

from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np

from cube_ray.colours import COLOURS
from cube_ray.data.colour_tables import Label, read_colour_table
from cube_ray.data.image_folder import ImageFolder
from cube_ray.data.listing import visible_files
from cube_ray.data.pickles import open_pickled
from cube_ray.data.recording import some
from cube_ray.data.sizes import check_metadata
from cube_ray.errors import InputError, Problems
from cube_ray.files import File, read_bytes


def read_labels(location: str) -> list[tuple[str, Label]]:
    """(image as it is named there, label), from one file or from a folder of them."""
    files = [
        file
        for path, file in visible_files(location).items()
        if file.location == location
        or path in ("train.npy", "test.npy")
        or ("/" not in path and path.lower().endswith((".csv", ".tsv")))
    ]
    if not files:
        raise InputError(
            f"There are no colour labels at {location}. `colours` should be a CSV or TSV table, "
            "or a folder with train.npy and test.npy."
        )
    problems = Problems()
    labels: list[tuple[str, Label]] = []
    for file in files:
        with problems.gather():
            labels += _read_file(file).items()
    problems.raise_any()
    if not labels:
        raise InputError(f"{location} holds no colour label. Fill it in, or remove `colours`.")
    return labels


def match_labels(
    labels: list[tuple[str, Label]], folder: ImageFolder, shown: Collection[str], location: str
) -> dict[str, Label]:
    """The labels of the images that were shown, by their names in `folder`."""
    problems = Problems()
    matched: dict[str, Label] = {}
    for reference, label in labels:
        names = folder.matches(reference)
        if not any(name in shown for name in names):
            continue
        if len(names) > 1:
            problems.add(f"{location}: {folder.ambiguity(reference)}")
        elif not np.array_equal(matched.setdefault(names[0], label).shares, label.shares):
            problems.add(f"{location} has two different labels for {names[0]}. Keep one.")
    problems.raise_any()
    if not matched:
        raise InputError(
            f"{location} labels none of the images shown. It names "
            f"{some((reference for reference, _ in labels), 2)}, and the recordings "
            f"{some(shown, 2)}."
        )
    return matched


def noise_ceiling(labels: Iterable[Label]) -> float | None:
    """Each rater's F-score against the others' shares: the mean over raters, then images."""
    scores = []
    for _, answers in labels:
        if answers is not None and len(answers) > 1:
            others = 3 * (answers.sum(axis=0) - answers) >= len(answers) - 1  # a third or more
            hits = (answers & others).sum(axis=1)
            scores.append(np.mean(2 * hits / (answers.sum(axis=1) + others.sum(axis=1))))
    return float(np.mean(scores)) if scores else None


@lru_cache(maxsize=4)  # data sets and arms share labels; a `File` changes when its content does
def _read_file(file: File) -> dict[str, Label]:
    check_metadata(file.location, file.size)
    if not file.name.lower().endswith(".npy"):
        return read_colour_table(read_bytes(file.location), file.location)
    pickled = open_pickled(file)
    labels = {str(image): Label(pickled.numbers(image)) for image in pickled.values}
    for image, (shares, _) in labels.items():
        if shares.shape != (len(COLOURS),) or not all(0 <= each <= 1 for each in shares.tolist()):
            raise InputError(
                f"{file.location}: {image} should have {len(COLOURS)} shares from 0 to 1. Leave "
                "out an image that has no label."
            )
    return labels
