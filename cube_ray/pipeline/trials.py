"""A trial: one decoder, trained and then applied to one participant's test recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cube_ray.config import Study
from cube_ray.config.datasets import THINGS_EEG, THINGS_MEG
from cube_ray.data.cohort import Cohort, Participant
from cube_ray.errors import InputError
from cube_ray.pipeline import inputs
from cube_ray.pipeline.grid import Cell, Source, in_seconds
from cube_ray.pipeline.inventory import Image, Inventory
from cube_ray.store.digests import digest_of_content
from cube_ray.store.keys import key_of
from cube_ray.store.layout import Store
from cube_ray.store.tables import ImageTable
from cube_ray.store.units import Unit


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


@dataclass(frozen=True)
class Material:
    """All that the trials on one data set draw on."""

    cohort: Cohort
    images: tuple[Image, ...]  # test images first, so that a gallery lies in few shards
    first_training_image: int
    colours: np.ndarray  # [images, 13], NaN where unlabelled
    members: dict[str, Member]


@dataclass(frozen=True)
class Trial:
    cell: Cell
    trained_on: tuple[str, ...]  # participants
    targets: tuple[tuple[ImageTable, ...], ...]  # as in `Part.targets`
    projects: bool
    decoder: Unit
    predictions: Unit  # apart from the decoder, so that a changed test image trains nothing


def gather_material(name: str, cohort: Cohort, store: Store, inventory: Inventory) -> Material:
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

    return Material(cohort, images, tested, colours, {p.name: member(p) for p in people})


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


def plan_trial(
    study: Study, cell: Cell, material: Material, tables: Mapping[Source, ImageTable], store: Store
) -> Trial:
    part, tested = cell.part, material.members[cell.participant]
    others = tuple(name for name in material.members if name != cell.participant)
    trained_on = (cell.participant,) if cell.protocol == "intra" else others
    members = [material.members[name] for name in trained_on]
    targets = tuple(tuple(tables[source] for source in level) for level in part.targets)
    labels = [member.train_colours for member in members]
    projects = bool(part.colour_encoder and study.training.projector_weight and any(labels))
    unused = set() if projects else {"projector", "projector_weight"}
    window = in_seconds(material.cohort, cell.samples)
    described = {
        "version": inputs.DECODERS_VERSION,
        "training recordings": [member.signals.key for member in members],
        "training images": [member.train_images for member in members],
        "colour labels": labels if projects else None,
        # Not trained on: the decoder's file carries this participant's preprocessing.
        "tested participant": tested.signals.key,
        "simulated": material.cohort.simulated,  # which its file says too
        "window": window,
        "targets": [[table.key for table in level] for level in targets],
        "contrastive": part.contrastive,
        "training": study.training.model_dump(exclude=unused),
        "seed": [cell.seed, part.stream],
    }
    words = (cell.dataset, cell.protocol, cell.participant, part.role, part.encoder)
    milliseconds = "to".join(f"{1000 * edge:.0f}" for edge in window)
    name = "_".join(filter(None, (*words, part.colour_encoder, milliseconds, f"seed{cell.seed}")))
    decoder = store.unit("decoders", name, described)
    applied = {"decoder": decoder.key, "test images": tested.test_images}
    return Trial(
        cell, trained_on, targets, projects, decoder, store.unit("predictions", name, applied)
    )
