"""Puts each image in training or test, once for all participants."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from cube_ray.config import Dataset
from cube_ray.data.recording import Row, Split, some
from cube_ray.data.things import concept_of, names_its_concept
from cube_ray.errors import InputError
from cube_ray.files import File

FEWEST_IMAGES = 2  # a contrastive loss and a gallery both need an alternative


def split_images(
    rows: Mapping[str, Sequence[Row | None]], dataset: Dataset, notes: list[str]
) -> dict[str, Split]:
    """Each image's split, from each participant's rows."""
    shown_to: dict[Row, str] = {}
    for participant, own in reversed(list(rows.items())):
        shown_to |= {row: participant for row in own if row}
    concepts = _concepts(shown_to)
    unsplit = [participant for row, participant in shown_to.items() if row.split is None]
    if len(unsplit) == len(shown_to):
        return _hold_out(concepts, dataset, notes)
    if unsplit:
        raise InputError(
            f"Some recordings of {unsplit[0]} have no column `{dataset.split_column}`, but others "
            "do. Give the split in every file or in none."
        )
    train = {row.image: who for row, who in shown_to.items() if row.split == "train"}
    test = {row.image: who for row, who in shown_to.items() if row.split == "test"}
    if both := sorted(train.keys() & test.keys()):
        raise InputError(
            f"{both[0]} is a training image for {train[both[0]]} and a test image for "
            f"{test[both[0]]}, which would inflate the scores. Give each of these one split: "
            f"{some(both)}."
        )
    if seen := {concepts[image] for image in train} & {concepts[image] for image in test}:
        notes.append(f"Test concepts that also occur in training: {some(sorted(seen))}.")
    return {image: "test" if image in test else "train" for image in concepts}


def concepts_of(
    rows: Mapping[str, Sequence[Row | None]], images: Mapping[str, File]
) -> dict[str, str]:
    """Each image's concept: the one given, the one in a THINGS file name, or the image itself."""
    named = {row.image: row.concept for own in rows.values() for row in own if row and row.concept}
    return named or {
        image: concept_of(image) if names_its_concept(file.location) else image
        for image, file in images.items()
    }


def draw_concepts(concepts: Iterable[str], count: int, lottery: str) -> set[str]:
    """By hash, so that the order of trials, files and participants has no say."""

    def lot(concept: str) -> bytes:
        return hashlib.sha256(f"{lottery}:{concept}".encode()).digest()

    return set(sorted(concepts, key=lot)[:count])


def _concepts(shown_to: Mapping[Row, str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for row in shown_to:
        if row.concept and named.setdefault(row.image, row.concept) != row.concept:
            raise InputError(
                f"{row.image} has two concepts, `{named[row.image]}` and `{row.concept}` (for "
                f"{shown_to[row]}). Give it one."
            )
    if named and (unnamed := [row for row in shown_to if row.image not in named]):
        raise InputError(
            f"{unnamed[0].image}, shown to {shown_to[unnamed[0]]}, has no concept, but other "
            "images do. Name the concepts in every file or in none."
        )
    return named or {row.image: row.image for row in shown_to}


def _hold_out(concepts: Mapping[str, str], dataset: Dataset, notes: list[str]) -> dict[str, Split]:
    distinct = set(concepts.values())
    count = max(1, round(dataset.test_share * len(distinct)))
    held_out = draw_concepts(distinct, count, str(dataset.split_seed))
    notes.append(
        f"The recordings name no split, so {len(held_out):,} of {len(distinct):,} concepts were "
        f"held out for testing (split_seed {dataset.split_seed})."
    )
    return {image: "test" if each in held_out else "train" for image, each in concepts.items()}
