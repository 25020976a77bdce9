"""The command that downloads public data."""

from typing import Annotated

from cyclopts import Parameter

from cube_ray.errors import InputError

FOR_THE_PAPER = ("colours", "images", "eeg")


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
    from rich.filesize import decimal
    from rich.progress import DownloadColumn, Progress

    from cube_ray.config.base import resolve_location
    from cube_ray.data.catalogue import CATALOGUE
    from cube_ray.data.fetching import choose, fetch_one, is_fetched

    if destination in CATALOGUE:
        raise InputError(f"Name the destination first, as in `cube-ray fetch data {destination}`.")
    destination = resolve_location(destination)
    collections = choose(what or FOR_THE_PAPER, participants, CATALOGUE)
    missing = []
    for collection in collections:
        own = [each for each in collection.downloads if not is_fetched(each, destination)]
        size = decimal(sum(each.size for each in own))
        state = f"about {size} to download" if own else "already here"
        print(f"{collection.title}: {state}.\n  Terms: {collection.terms}", flush=True)
        missing += own
    if dry_run:
        return
    for number, download in enumerate(missing, start=1):
        with Progress(*Progress.get_default_columns(), DownloadColumn()) as bar:
            task = bar.add_task(f"{number}/{len(missing)} {download.path}", total=download.size)
            fetch_one(
                download,
                destination,
                lambda done, total: bar.update(task, completed=done, total=total),  # noqa: B023
            )
    print("For the data set in your config:")
    for setting, folder in (collection.setting for collection in collections):
        print(f"  {setting}: {destination}/{folder}")
