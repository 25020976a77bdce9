"""The command that downloads public data."""

from typing import Annotated

from cyclopts import Parameter

from cube_ray.errors import InputError


def fetch(
    destination: str,
    /,
    *what: str,
    participants: Annotated[list[int] | None, Parameter(consume_multiple=True, negative=())] = None,
    dry_run: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Download the public THINGS data. Run it again to go on after an interruption.

    Parameters
    ----------
    destination
        A folder or s3://bucket/prefix.
    what
        Any of eeg, raw-eeg, meg, images and colours. Default: colours, images and eeg.
    participants
        Their numbers, as in `--participants 1 2`. Default: all.
    dry_run
        Only state sizes and terms.
    """
    from cube_ray.config.base import resolve_location
    from cube_ray.config.datasets import THINGS_EEG
    from cube_ray.data.catalogue import CATALOGUE
    from cube_ray.data.fetching import choose
    from cube_ray.pipeline.public_data import PROVIDERS, announce, download, still_to_fetch

    if destination in CATALOGUE:
        raise InputError(f"Name the destination first, as in `cube-ray fetch data {destination}`.")
    destination = resolve_location(destination)
    collections = still_to_fetch(
        choose(what or PROVIDERS[THINGS_EEG], participants, CATALOGUE), destination
    )
    announce(collections, destination)
    if dry_run:
        return
    download(collections, destination)
    print("For the data set in your config:")
    for setting, folder in (collection.setting for collection in collections):
        print(f"  {setting}: {destination}/{folder}")
