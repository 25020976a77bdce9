"""The levels against which every colour table and figure is read."""

from dataclasses import dataclass

import pandas as pd

from cube_ray.analysis import published, wording
from cube_ray.analysis.colour_scores import best_fixed_answer, chosen
from cube_ray.analysis.inputs import DatasetFacts
from cube_ray.colours import COLOURS

GUESSES = {
    "fixed": "best fixed answer",
    "frequency": "two colours by frequency",
    "uniform": "two colours at random",
}


@dataclass(frozen=True)
class Baseline:
    key: str
    label: str
    f: float


def ceiling(facts: DatasetFacts) -> Baseline | None:
    if facts.colour_ceiling is not None:
        return Baseline("ceiling", "raters' agreement", facts.colour_ceiling)
    if published.has_published_labels(facts):
        return Baseline("ceiling", "raters' agreement, quoted", published.QUOTED_CEILING)
    return None


def baselines(results: pd.DataFrame, facts: DatasetFacts) -> list[Baseline]:
    """The ceiling if known, then each guess's F-score on the galleries in `results`."""
    # A guess's score depends on the gallery alone, so any of a participant's rows gives it.
    galleries = results.groupby("participant").first()
    guesses = [
        Baseline(key, label, galleries[f"colour_f_{key}"].mean()) for key, label in GUESSES.items()
    ]
    return [each for each in (ceiling(facts), *guesses) if each and pd.notna(each.f)]


def describe(levels: list[Baseline], facts: DatasetFacts) -> str:
    fixed = best_fixed_answer(chosen(facts.train_colours)) if len(facts.train_colours) else []
    names = ", ".join(name for name, taken in zip(COLOURS, fixed, strict=False) if taken)
    return wording.sentences(
        f"Baselines: {'; '.join(f'{each.label} {wording.score(each.f)}' for each in levels)}."
        * bool(levels),
        f"The fixed answer ({names}) ignores the recording and was chosen on the training labels."
        * bool(names),
        "The raters' agreement, which is the ceiling, is unknown." * (ceiling(facts) is None),
    )
