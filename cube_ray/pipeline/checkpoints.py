"""The state of an unfinished training, kept in the store."""

import time
from collections.abc import Callable

from cube_ray import files
from cube_ray.store.damage import Damaged
from cube_ray.store.units import Arrays, Unit


class Checkpoints:
    def __init__(self, unit: Unit, seconds: float) -> None:
        self._unit, self._seconds, self._saved = unit, seconds, time.monotonic()

    def last(self) -> Arrays | None:
        try:
            return self._unit.read()[0] if self._unit.exists() else None
        except Damaged:  # training from the start gives the same numbers
            return None

    def save_if_due(self, state: Callable[[], Arrays]) -> None:
        if time.monotonic() - self._saved >= self._seconds:
            self._unit.write(state())
            self._saved = time.monotonic()

    def remove(self) -> None:
        files.remove(self._unit.location)
