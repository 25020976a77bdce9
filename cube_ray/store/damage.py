"""What happens to a stored file that fails its checks."""

from cube_ray import files
from cube_ray.errors import WorkFailed


class Damaged(WorkFailed):
    """A stored file was unreadable and is gone, so planning again finds its work missing."""


def discard(location: str) -> Damaged:
    files.remove(location)
    return Damaged(f"{location} was damaged, and has been removed to be computed again")
