"""Training curves in a store: curves/STUDY/*.jsonl. They are for watching, and are never state.

Each line has `trial` and `time`, and either `epoch` and `values`, or `settings`.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cube_ray import files

Line = Mapping[str, Any]


class Point(NamedTuple):
    epoch: int
    time: float
    value: float


@dataclass
class TrialCurves:
    started: float
    settings: Mapping[str, str | float] = field(default_factory=dict)
    curves: dict[str, list[Point]] = field(default_factory=dict)

    def add(self, name: str, point: Point) -> None:
        """A trial that goes back to an earlier epoch was retried, and replaces what followed."""
        curve = self.curves.setdefault(name, [])
        while curve and curve[-1].epoch >= point.epoch:
            curve.pop()
        curve.append(point)


def curves_folder(store: str) -> str:
    return f"{store}/curves"


def write_lines(location: str, lines: Iterable[Line]) -> None:
    text = "".join(json.dumps(line, default=float) + "\n" for line in lines)
    files.write_bytes(location, text.encode())


class CurveReader:
    """Reads a store's curves again and again, fetching only the files that have changed."""

    def __init__(self, store: str) -> None:
        self._folder = curves_folder(store)
        self._lines: dict[files.File, list[Line]] = {}
        self._trials: dict[str, TrialCurves] = {}

    def read(self) -> dict[str, TrialCurves]:
        """By `study/trial`."""
        found = files.list_files(self._folder)
        if found != list(self._lines):
            self._lines = {file: self._lines.get(file) or _read_lines(file) for file in found}
            self._trials = self._replay()
        return self._trials

    def _replay(self) -> dict[str, TrialCurves]:
        trials: dict[str, TrialCurves] = {}
        for file, lines in self._lines.items():  # their names begin with the time
            study = file.location.split("/")[-2]
            for line in lines:
                trial = trials.setdefault(f"{study}/{line['trial']}", TrialCurves(line["time"]))
                trial.settings = line.get("settings", trial.settings)
                for name, value in line.get("values", {}).items():
                    trial.add(name, Point(line["epoch"], line["time"], value))
        return trials


def _read_lines(file: files.File) -> list[Line]:
    with suppress(FileNotFoundError, ValueError):  # a lost curve is no reason to hide the others
        if file.name.endswith(".jsonl"):
            return [json.loads(line) for line in files.read_bytes(file.location).splitlines()]
    return []
