"""Describes a data set from its headers, and runs every check that needs no signal values."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cube_ray.config.base import nearest
from cube_ray.config.datasets import THINGS_EEG, THINGS_MEG, Dataset
from cube_ray.data.alignment import shared_channels, shared_times
from cube_ray.data.cohort import Cohort
from cube_ray.data.colour_labels import match_labels, noise_ceiling, read_labels
from cube_ray.data.colour_tables import Label
from cube_ray.data.image_folder import ImageFolder
from cube_ray.data.layouts import Layout, find_recordings, in_pairs
from cube_ray.data.paper_data import is_whole
from cube_ray.data.participants import describe_participant
from cube_ray.data.raw_eeg import describe_raw
from cube_ray.data.recording import Cut, Recording, Split, some
from cube_ray.data.releases import describe_release
from cube_ray.data.repetitions import limits_of
from cube_ray.data.splits import concepts_of, split_images
from cube_ray.data.things import PAPER_CHANNELS, in_event_order, is_small_copy
from cube_ray.errors import Problems
from cube_ray.files import File

SPLIT_WORDS: dict[Split, str] = {"train": "training", "test": "test"}


def survey(name: str, dataset: Dataset) -> Cohort:
    """Raises one `InputError` with all the problems that can be found."""
    problems = Problems()
    notes: list[str] = []
    folder, labels = None, None
    layout: Layout = "release"
    recordings: dict[str, Recording] = {}
    with problems.gather():
        folder = ImageFolder(dataset.images)
    with problems.gather():
        labels = read_labels(dataset.colours) if dataset.colours else None
    with problems.gather():
        layout, files = find_recordings(dataset.recordings)
        chosen = _choose(files, dataset, problems)
        if layout == "epochs":
            notes += _grouping({person: files[person] for person in chosen})
        for person in chosen:
            with problems.gather():
                recordings[person] = _describe(layout, files[person], folder, dataset)

    if axes := [each for recording in recordings.values() for each in recording.axes]:
        with problems.gather():
            channels = shared_channels(axes, _wanted_channels(name, dataset), notes)
        with problems.gather():
            times = shared_times(axes, dataset.window, name in (THINGS_EEG, THINGS_MEG), notes)
    matched: dict[str, Label] = {}
    if folder and (recordings := _with_image_names(recordings, folder, problems)):
        with problems.gather():
            rows = {person: recording.rows for person, recording in recordings.items()}
            splits = split_images(rows, dataset, notes)
            if labels is not None:
                matched = match_labels(labels, folder, splits, str(dataset.colours))
                notes += _unlabelled(splits, matched)
    problems.raise_any()
    assert folder

    order = in_event_order(splits)
    participants = []
    for person, recording in recordings.items():
        with problems.gather():
            cut = Cut(channels, times, axes[0].sfreq)
            participants.append(
                describe_participant(person, recording, layout, dataset, order, splits, cut)
            )
    problems.raise_any()

    images = {image: folder.images[image] for image in order}
    for split, limit in limits_of(dataset).items():
        notes.append(
            f"Trials averaged for each {SPLIT_WORDS[split]} image: only its first {limit}."
        )
    if has_copies := any(is_small_copy(file.location) for file in images.values()):
        notes.append("Some images are UBP's 224-pixel copies; the paper segmented the originals.")
    if len({participant.test for participant in participants}) > 1:
        notes.append("Participants differ in their test images, so their galleries differ.")
    cohort = Cohort(
        participants=tuple(participants),
        channels=channels,
        times=times,
        sfreq=float(axes[0].sfreq),
        images=images,
        concepts=concepts_of(rows, images),
        colours={image: label.shares for image, label in matched.items()},
        colour_ceiling=noise_ceiling(matched[each] for each in matched if splits[each] == "test"),
        simulated=dataset.simulated or any(each.simulated for each in recordings.values()),
        as_published=False,
        notes=(*_recording_notes(recordings), *notes),
    )
    is_altered = has_copies or limits_of(dataset) or dataset.whiten not in (None, layout == "raw")
    return replace(cohort, as_published=not is_altered and is_whole(name, cohort, recordings))


def _choose(found: Mapping[str, object], dataset: Dataset, problems: Problems) -> list[str]:
    for person in dataset.participants or ():
        if person not in found:
            problems.add(
                f"`participants`: {dataset.recordings} has no `{person}`; {nearest(person, found)}"
            )
    return [each for each in found if not dataset.participants or each in dataset.participants]


def _wanted_channels(name: str, dataset: Dataset) -> Sequence[str] | None:
    """None stands for all that the files share."""
    if dataset.channels is None:
        return PAPER_CHANNELS if name == THINGS_EEG else None
    return None if [each.casefold() for each in dataset.channels] == ["all"] else dataset.channels


def _grouping(files: Mapping[str, Sequence[File]]) -> list[str]:
    """Where it was a guess whose each file is, the user must see it."""
    names = (file.name.lower() for own in files.values() for file in own)
    if all(name.startswith(("sub-", "preprocessed_p")) for name in names):
        return []
    people = (f"{who} ({some((file.name for file in own), 2)})" for who, own in files.items())
    return [f"Files were grouped into these participants: {some(people, 10)}."]


def _describe(
    layout: Layout, files: list[File], folder: ImageFolder | None, dataset: Dataset
) -> Recording:
    if layout == "epochs":
        from cube_ray.data.epochs import describe_epochs  # MNE and pandas are slow to import

        return describe_epochs(files, dataset)
    files = in_pairs(files, layout)
    if layout == "raw":
        return describe_raw(files, folder)
    return describe_release(files[0], files[1], folder)


def _with_image_names(
    recordings: Mapping[str, Recording], folder: ImageFolder, problems: Problems
) -> dict[str, Recording]:
    """The recordings whose images were all found, with each reference replaced by a name."""
    alike = defaultdict(list)  # in THINGS, everyone has the same rows
    for person, recording in recordings.items():
        alike[recording.rows].append(person)
    named: dict[str, Recording] = {}
    for rows, people in alike.items():
        with problems.gather():
            references = (row.image for row in rows if row)
            names = folder.resolve(references, f"the recordings of {some(people)}")
            rows = tuple(row and row._replace(image=names[row.image]) for row in rows)
            named |= {person: replace(recordings[person], rows=rows) for person in people}
    return dict(sorted(named.items()))


def _unlabelled(splits: Mapping[str, Split], labels: Mapping[str, Label]) -> list[str]:
    notes = []
    for (split, word), use in zip(SPLIT_WORDS.items(), ("loss", "score"), strict=True):
        images = [image for image, each in splits.items() if each == split]
        if missing := sorted(image for image in images if image not in labels):
            notes.append(
                f"{len(missing):,} of {len(images):,} {word} images have no colour label and are "
                f"left out of the colour {use}: {some(missing, 3)}."
            )
    return notes


def _recording_notes(recordings: Mapping[str, Recording]) -> list[str]:
    people = defaultdict(list)
    for person, recording in recordings.items():
        for note in recording.notes:
            people[note].append(person)
    return [f"{some(names, 3)}: {note}" for note, names in people.items()]
