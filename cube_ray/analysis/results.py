"""The table of results, and the ways in which it is averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cube_ray.analysis.inputs import Condition, DatasetFacts
from cube_ray.analysis.trials import Trial
from cube_ray.config import Study
from cube_ray.config.axes import Labels

# What tells rows apart. A field added to `Condition` becomes a column of every file, but for `arm`:
# here that is a place in the study's arms, and `name_arms` turns it into a column for each axis.
IDENTITY = list(dict.fromkeys(["dataset", "arm", *(field.name for field in fields(Condition))]))
SCORES = [
    "top1",
    "top5",
    "colour_f",
    "colour_f_as_published",
    "colour_auc",
    "top1_chance",
    "top5_chance",
    "colour_f_chance",
    "colour_f_fixed",
    "colour_f_frequency",
    "colour_f_uniform",
]
DETAILS = ["window_start", "window_end", "gallery_size", "labelled_images", "simulated"]
COLUMNS = [*IDENTITY, *SCORES, *DETAILS, "status", "reason"]


def tabulate(
    trials: Sequence[Trial], simulated: dict[str, bool], arms: Sequence[Labels]
) -> pd.DataFrame:
    """A row for each trial, in an order that is not theirs. The index is its place in `trials`."""
    places = {labels: place for place, labels in enumerate(arms)}
    rows = [
        _row(trial)
        | {"arm": places[trial.condition.arm], "simulated": simulated[trial.condition.dataset]}
        for trial in trials
    ]
    results = pd.DataFrame(rows, columns=COLUMNS)
    results = results.astype(dict.fromkeys(SCORES, float) | {"arm": int})
    results = results.astype(dict.fromkeys(results.columns[results.dtypes == "object"], "str"))
    if (repeated := results.duplicated(IDENTITY)).any():
        raise ValueError(f"{trials[repeated.idxmax()].condition} was predicted twice")
    at = IDENTITY.index("window")
    return results.sort_values([*IDENTITY[:at], "window_end", "window_start", *IDENTITY[at + 1 :]])


def name_arms(rows: pd.DataFrame, arms: Sequence[Labels]) -> pd.DataFrame:
    """With a column for each axis in the place of `arm`."""
    named, at = rows.drop(columns="arm"), list(rows.columns).index("arm")
    values = pd.DataFrame([dict(labels) for labels in arms], dtype="str")
    for axis in reversed(values.columns):
        named.insert(at, axis, values[axis].array.take(rows["arm"].to_numpy()))
    return named


def _row(trial: Trial) -> dict[str, Any]:
    start, end = (round(float(edge), 9) + 0.0 for edge in trial.condition.window)  # no -0.0
    return {
        **vars(trial.condition),
        **trial.scores,
        "window": f"[{start:.9g}, {end:.9g})",
        "window_start": start,
        "window_end": end,
        "gallery_size": len(trial.images),
        "labelled_images": trial.labelled_images,
        "status": "ok" if trial.missing is None else "missing",
        "reason": trial.missing,
    }


@dataclass(frozen=True)
class Evidence:
    """All that is known of one experiment on one data set."""

    study: Study
    dataset: str
    facts: DatasetFacts
    results: pd.DataFrame  # indexed by place in `trials`
    trials: Sequence[Trial]
    is_papers_recipe: bool  # the paper's target and decoder, with nothing chosen fold by fold

    @cached_property
    def means(self) -> pd.DataFrame:
        """Scores averaged over seeds; empty where a seed is missing."""
        keys = [name for name in IDENTITY if name != "seed"] + ["window_start", "window_end"]
        groups = self.results.groupby(keys, dropna=False, sort=False)
        return groups[SCORES].mean(skipna=False).reset_index()

    @cached_property
    def participants(self) -> list[str]:
        return sorted(self.results["participant"].unique())

    @cached_property
    def unlabelled_participants(self) -> list[str]:
        """Those who saw no labelled test image, and so can have no colour score."""
        known = self.results[self.results["gallery_size"] > 0]
        most = known.groupby("participant")["labelled_images"].max()
        return list(most.index[most == 0])

    @cached_property
    def labelled_participants(self) -> list[str]:
        return [who for who in self.participants if who not in self.unlabelled_participants]

    @cached_property
    def protocols(self) -> list[str]:
        present = set(self.results["protocol"].unique())
        return [name for name in ("intra", "inter") if name in present]

    def scores(self, **condition: Any) -> pd.DataFrame:
        """One condition's scores, a row for each participant; empty for those who lack it."""
        rows = select(self.means, **condition).set_index("participant")
        if not rows.index.is_unique:
            raise ValueError(f"{condition} leaves several results for one participant")
        return rows[SCORES].reindex(self.participants)

    def colour_scores(self, **condition: Any) -> pd.DataFrame:
        return self.scores(**condition).drop(index=self.unlabelled_participants)

    def trials_of(self, **condition: Any) -> list[Trial]:
        return [self.trials[place] for place in select(self.results, **condition).index]


def select(rows: pd.DataFrame, **condition: Any) -> pd.DataFrame:
    keep = np.ones(len(rows), dtype=bool)
    for column, value in condition.items():
        keep &= rows[column].array == value
    return rows[keep]
