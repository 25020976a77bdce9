"""The public THINGS data, for a study that says `fetch: true`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from rich.filesize import decimal

from cube_ray import files
from cube_ray.config import Dataset, Study
from cube_ray.config.axes import combinations
from cube_ray.config.datasets import THINGS_EEG, THINGS_MEG
from cube_ray.data.catalogue import CATALOGUE, Collection
from cube_ray.data.fetching import choose, fetch_one, is_fetched
from cube_ray.errors import InputError
from cube_ray.pipeline.progress import progress, say
from cube_ray.store.layout import Store

PROVIDERS = {THINGS_EEG: ("colours", "images", "eeg"), THINGS_MEG: ("colours", "meg")}
MEG_IMAGES = "object_images"


@dataclass(frozen=True)
class Supply:
    study: Study  # with the locations at which its data is, or will be
    lacking: list[Collection]  # with only the downloads that are not there yet
    notes: list[str]

    @property
    def destination(self) -> str:
        return f"{self.study.store}/data"


def find_data(study: Study, catalogue: Mapping[str, Collection] = CATALOGUE) -> Supply:
    if not study.fetch:
        return Supply(study, [], [])
    folder = f"{study.store}/data"
    datasets, wanted, notes = dict(study.datasets), [], []
    if (meg := datasets.get(THINGS_MEG)) and _is_absent(meg.images, MEG_IMAGES):
        datasets[THINGS_MEG] = meg.model_copy(update={"images": f"{folder}/{MEG_IMAGES}"})
        if _is_absent(f"{folder}/{MEG_IMAGES}", MEG_IMAGES):
            del datasets[THINGS_MEG]
            notes.append(
                f"{THINGS_MEG} is left out, since its images cannot be fetched. To add it, get "
                "images_THINGS.zip from https://osf.io/jum2f, put its concepts' folders in "
                f"{folder}/{MEG_IMAGES}, and run again."
            )
    varied = {name for _, changes in combinations(study.axes) for name in changes}
    if not datasets or (
        notes and any(name.startswith(f"datasets.{THINGS_MEG}.") for name in varied)
    ):
        raise InputError(*notes)
    for name in PROVIDERS.keys() & datasets.keys():
        for collection in choose(PROVIDERS[name], _numbers(datasets[name]), catalogue):
            setting, subfolder = collection.setting
            if _is_absent(getattr(datasets[name], setting), subfolder):
                datasets[name] = datasets[name].model_copy(
                    update={setting: f"{folder}/{subfolder}"}
                )
                wanted.append(collection)
    lacking = still_to_fetch(sorted(set(wanted), key=lambda each: each.setting), folder)
    located = study.model_copy(update={"datasets": datasets, "fetch": False})
    return Supply(located, [each for each in lacking if each.downloads], notes)


def supplied(study: Study) -> Supply:
    """`find_data`, and then download what is lacking."""
    supply = find_data(study)
    if supply.lacking:
        Store(study.store)  # one that cannot be used is refused before hours of downloading
        announce(supply.lacking, supply.destination)
        download(supply.lacking, supply.destination)
    return supply


def still_to_fetch(collections: Sequence[Collection], destination: str) -> list[Collection]:
    return [
        replace(each, downloads=tuple(d for d in each.downloads if not is_fetched(d, destination)))
        for each in collections
    ]


def announce(collections: Sequence[Collection], destination: str) -> None:
    for each in collections:
        size = decimal(sum(download.size for download in each.downloads))
        state = f"about {size} to download to {destination}" if each.downloads else "already here"
        say(f"{each.title}: {state}.\n  Terms: {each.terms}")


def download(collections: Sequence[Collection], destination: str) -> None:
    downloads = [download for each in collections for download in each.downloads]
    for number, each in enumerate(downloads, start=1):
        title = f"Downloading {each.path} ({number} of {len(downloads)}), MB"
        with progress(title, each.size // 10**6) as advance:
            fetch_one(each, destination, _in_megabytes(advance))


def _in_megabytes(advance: Callable[[int], None]) -> Callable[[int, int], None]:
    counted = 0

    def on_progress(done: int, total: int) -> None:
        nonlocal counted
        advance(done // 10**6 - counted)
        counted = done // 10**6

    return on_progress


def _is_absent(location: str | None, subfolder: str) -> bool:
    """Only at its usual name: any other path that leads nowhere is a mistake, and is reported."""
    if not location or not location.endswith(f"/data/{subfolder}"):
        return False
    return not files.filesystem(location).exists(location)


def _numbers(dataset: Dataset) -> list[int]:
    return [
        int(number) for name in dataset.participants or () for number in re.findall(r"\d+", name)
    ]
