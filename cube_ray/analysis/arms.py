"""One experiment's scores in every arm of a study, each at its own headline encoders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from cube_ray.analysis.results import SCORES, Evidence
from cube_ray.analysis.variants import VARIANTS
from cube_ray.config.study import Arm

VARIANT_ORDER = [*VARIANTS, "no_contrastive"]


class Cell(NamedTuple):
    protocol: str
    arm: int  # its place in the study's arms
    variant: str


@dataclass(frozen=True)
class ArmScores:
    arms: Sequence[Arm]
    # By score, a value for each participant. An arm has no cell for a variant that it does not run.
    cells: dict[Cell, dict[str, np.ndarray]]

    def along(self, axis: str) -> dict[int, str]:
        """The arms that differ from the first in `axis` alone, each with its value of it."""
        first = dict(self.arms[0].labels)
        return {
            place: values[axis]
            for place, values in enumerate(dict(arm.labels) for arm in self.arms)
            if values | {axis: first[axis]} == first
        }

    def has(self, score: str) -> bool:
        return any(np.isfinite(scores[score]).any() for scores in self.cells.values())


def headline_scores(evidence: Evidence, arms: Sequence[Arm]) -> ArmScores:
    means = evidence.means
    headlines = np.array([arm.study.headline_pair for arm in arms])[means["arm"]]
    encoders = means[["encoder", "colour_encoder"]]
    at_headline = means[(encoders.isna() | (encoders == headlines)).all(axis=1)]
    wide = at_headline.pivot(index=list(Cell._fields), columns="participant", values=SCORES)
    by_score = dict(_by_score(wide, evidence))
    cells = {
        Cell(*cell): {score: values[row] for score, values in by_score.items()}
        for row, cell in enumerate(wide.index)
    }
    protocols = evidence.protocols

    def place(cell: Cell) -> tuple[int, int, int]:
        return protocols.index(cell.protocol), cell.arm, VARIANT_ORDER.index(cell.variant)

    return ArmScores(arms, {cell: cells[cell] for cell in sorted(cells, key=place)})


def _by_score(wide: pd.DataFrame, evidence: Evidence) -> Iterator[tuple[str, np.ndarray]]:
    """Each score as [cells, participants]."""
    for score in SCORES:
        is_colour = score.startswith("colour")
        people = evidence.labelled_participants if is_colour else evidence.participants
        yield score, wide[score].reindex(columns=people).to_numpy(dtype=np.float64)
