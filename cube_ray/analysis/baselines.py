"""The levels against which every colour table and figure is read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cube_ray.analysis import published, wording
from cube_ray.analysis.colour_scores import best_fixed_answer, chosen
from cube_ray.analysis.inputs import DatasetFacts
from cube_ray.analysis.results import Evidence
from cube_ray.colours import COLOURS

GUESSES = {
    "fixed": "best fixed answer",
    "frequency": "two by frequency",
    "uniform": "two at random",
}


@dataclass(frozen=True)
class Baseline:
    key: str
    label: str
    f: float


def ceiling(facts: DatasetFacts) -> Baseline | None:
    """The raters' leave-one-out agreement, if it was measured or may be quoted."""
    if facts.colour_ceiling is not None:
        return Baseline("ceiling", "ceiling", facts.colour_ceiling)
    if published.has_published_labels(facts):
        return Baseline("ceiling", "ceiling, quoted", published.QUOTED_CEILING)
    return None


def levels(evidence: Evidence) -> list[Baseline]:
    """The ceiling if known, then each guess's F-score, averaged over participants' galleries."""
    galleries = {
        trial.condition.participant: trial.baselines
        for trial in evidence.trials_of()
        if trial.baselines
    }
    means = pd.DataFrame(list(galleries.values())).mean()
    guesses = [Baseline(key, label, means[key]) for key, label in GUESSES.items() if galleries]
    return [each for each in (ceiling(evidence.facts), *guesses) if each]


def describe(evidence: Evidence) -> str:
    """What a caption must say for its colour scores to be judged."""
    facts, parts = evidence.facts, []
    f = {each.key: wording.score(each.f) for each in levels(evidence)}
    if "fixed" in f:
        answer = np.array(COLOURS)[best_fixed_answer(chosen(facts.train_colours))]
        parts.append(
            f"Without the recording, the best fixed answer on the training labels "
            f"({', '.join(answer)}) scores F = {f['fixed']}, two colours drawn by training "
            f"frequency {f['frequency']}, and two at random {f['uniform']}."
        )
    agreement = f.get("ceiling", "unknown")
    if "ceiling" in f and facts.colour_ceiling is None:
        agreement = f"{agreement.rstrip('0')}, quoted from the paper"
    parts.append(f"The ceiling, raters' leave-one-out agreement, is {agreement}.")
    if names := ", ".join(evidence.unlabelled_participants):
        parts.append(f"Left out of colour scores, having seen no labelled test image: {names}.")
    return wording.sentences(*parts)
