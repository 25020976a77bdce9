"""A data set, tied to the content of its files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cube_ray.config import Dataset
from cube_ray.config.datasets import THINGS_EEG, THINGS_MEG
from cube_ray.config.search import Validation
from cube_ray.data.cohort import Cohort, Participant
from cube_ray.data.splits import draw_concepts
from cube_ray.errors import InputError
from cube_ray.pipeline import inputs
from cube_ray.pipeline.inventory import Image, Inventory
from cube_ray.store.digests import digest_of_content
from cube_ray.store.keys import key_of
from cube_ray.store.layout import Store
from cube_ray.store.units import Unit

FEWEST_CONCEPTS = 2  # on either side of a validation split


@dataclass(frozen=True)
class Member:
    """A participant, tied to the content of the images that they saw."""

    participant: Participant
    signals: Unit
    train: np.ndarray  # for each row of the training signals, its place in `Material.images`
    test: np.ndarray
    train_images: str  # digests that stand for these in keys
    test_images: str
    train_colours: str | None  # None if no training image has a label


@dataclass(frozen=True, eq=False)
class Material:
    """All that the trials on one data set draw on."""

    name: str
    settings: Dataset
    cohort: Cohort
    images: tuple[Image, ...]  # test images first, so that a gallery lies in few shards
    first_training_image: int
    colours: np.ndarray  # [images, 13], NaN where unlabelled
    members: dict[str, Member]

    def trained_on(self, protocol: str, participant: str) -> tuple[str, ...]:
        others = tuple(name for name in self.members if name != participant)
        return (participant,) if protocol == "intra" else others

    def training_images(self, participants: Sequence[str]) -> np.ndarray:
        """For each of their training samples, its place in `images`."""
        return np.concatenate([self.members[name].train for name in participants])


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The training samples that choices are made on."""

    samples: np.ndarray  # a mask
    digest: str


def gather_material(
    name: str, settings: Dataset, cohort: Cohort, store: Store, inventory: Inventory
) -> Material:
    people = cohort.participants
    order = [*(i for p in people for i in p.test), *(i for p in people for i in p.train)]
    place = {image: number for number, image in enumerate(dict.fromkeys(order))}
    images = tuple(inventory.images({image: cohort.images[image] for image in place}).values())
    tested = len({image for person in people for image in person.test})
    if name not in (THINGS_EEG, THINGS_MEG):  # whose split is not the user's to mend
        _refuse_copies(images[:tested], images[tested:])
    colours = cohort.shares(tuple(place))
    digests = inventory.digests(file for person in people for file in person.files)

    def member(person: Participant) -> Member:
        described = inputs.of_participant(person, [digests[file] for file in person.files])
        train, test = (np.array([place[i] for i in split]) for split in (person.train, person.test))
        labels = np.nan_to_num(colours[train], nan=-1.0)
        return Member(
            person,
            store.unit("participants", f"{name}_{person.name}", described),
            train,
            test,
            train_images=key_of([images[number].digest for number in train]),
            test_images=key_of([images[number].digest for number in test]),
            train_colours=digest_of_content(labels.tobytes()) if (labels >= 0).any() else None,
        )

    members = {person.name: member(person) for person in people}
    return Material(name, settings, cohort, images, tested, colours, members)


def hold_out(material: Material, participants: Sequence[str], settings: Validation) -> HeldOut:
    """Whole concepts, as in the test set, and the same ones for all `participants`."""
    people = (material.members[name].participant for name in participants)
    concepts = [material.cohort.concepts[image] for person in people for image in person.train]
    distinct = set(concepts)
    if len(distinct) < 2 * FEWEST_CONCEPTS:
        raise InputError(
            f"{material.name}: choosing on validation needs {2 * FEWEST_CONCEPTS} training "
            f"concepts, and {', '.join(participants)} saw {len(distinct)}. Check `concept_column`."
        )
    count = max(FEWEST_CONCEPTS, int(settings.share * len(distinct)))
    drawn = draw_concepts(distinct, count, f"validation {settings.seed}")
    samples = np.array([concept in drawn for concept in concepts])
    return HeldOut(samples, digest_of_content(samples.tobytes()))


def _refuse_copies(test: Sequence[Image], train: Sequence[Image]) -> None:
    trained = {image.digest: image for image in train}
    if copies := [(image, trained[image.digest]) for image in test if image.digest in trained]:
        raise InputError(
            *(
                f"The test image {a.location} is a copy of the training image {b.location}. "
                "Give their trials one image name, or one concept."
                for a, b in copies
            )
        )
