"""What each experiment contributes to the report: findings, tables and figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

SIMULATED = "SIMULATED DATA"

Row = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Exhibit:
    name: str  # of its files
    title: str
    caption: str
    simulated: bool = False
    scope: str = ""  # its arm and recipe, where it could be taken for the whole study or for CUBE

    @property
    def heading(self) -> str:
        return f"{SIMULATED}. {self.title}" if self.simulated else self.title


@dataclass(frozen=True)
class Column:
    heading: str
    text: Callable[[Row], str]
    group: str = ""  # a heading above, shared with its neighbours
    numeric: bool = True


@dataclass(frozen=True, kw_only=True)
class Table(Exhibit):
    data: pd.DataFrame  # unrounded, as the CSV file has it
    columns: Sequence[Column]  # as people read it
    gist: str | None = None  # a caption for the terminal, which shows only tables that have one

    @cached_property
    def cells(self) -> list[list[str]]:
        return [[each.text(row) for each in self.columns] for row in self.data.to_dict("records")]


@dataclass(frozen=True, kw_only=True)
class Figure(Exhibit):
    height: float  # in inches; all figures are as wide as a page's text
    draw: Callable[["Canvas"], None]


@dataclass(frozen=True)
class Finding:
    topic: str
    statement: str
    against: Mapping[str, str] = field(default_factory=dict)  # each control, and the test's verdict


@dataclass(frozen=True)
class Section:
    title: str
    findings: Sequence[Finding]
    exhibits: Sequence[Table | Figure]


@dataclass(frozen=True)
class Chapter:
    """One data set's part of the report."""

    dataset: str
    notes: Sequence[str]
    cautions: Sequence[str]
    sections: Sequence[Section]
