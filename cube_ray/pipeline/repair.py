"""Going on after a stored file turns out to be damaged."""

from collections.abc import Callable
from typing import TypeVar

from cube_ray.pipeline.progress import say
from cube_ray.store.damage import Damaged

T = TypeVar("T")
REPAIRS = 20  # each round finds at least one damaged file


def repairing(attempt: Callable[[], T]) -> T:
    """A damaged file is removed when it is found, so the next attempt computes it again."""
    for _ in range(REPAIRS):
        try:
            return attempt()
        except Damaged as error:
            say(f"{error}.")
    return attempt()
