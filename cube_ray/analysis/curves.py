"""A score over time: the group's curve, where it is above chance, and each participant's onset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cube_ray.analysis import statistics
from cube_ray.analysis.comparisons import estimate_cells, mean_scores
from cube_ray.analysis.results import Evidence
from cube_ray.analysis.trials import Trial

WINDOW = ["window_start", "window_end"]
PAPER_ALPHA = 0.01
WINDOWS_IN_A_ROW = 3
NO_ONSET = np.inf


@dataclass(frozen=True)
class Curve:
    windows: pd.DataFrame  # the group's scores and tests, a row for each window in order of its end
    onsets: pd.Series  # seconds, by participant; NO_ONSET, or NaN if trials are missing

    def why_untested(self, test: str) -> str:
        """Why `test` could not have marked any window, which is no evidence of absence."""
        participants = len(self.onsets)
        if test == "significant":
            return "too few participants" if participants < 2 else ""
        if statistics.smallest_sign_flip_p(participants) >= statistics.ALPHA:
            return "too few participants"
        return "trials are missing" if self.windows["p_corrected"].isna().all() else ""


def trace(evidence: Evidence, score: str, ceiling: float, participants: Sequence[str]) -> Curve:
    windows = evidence.results[WINDOW].drop_duplicates().sort_values(WINDOW[::-1])
    order = pd.MultiIndex.from_frame(windows)

    def spread(rows: pd.DataFrame, column: str) -> np.ndarray:
        """[participants, windows]"""
        wide = rows.pivot(index="participant", columns=WINDOW, values=column)
        return wide.reindex(index=participants, columns=order).to_numpy(dtype=np.float64)

    scores, chance = spread(evidence.means, score), spread(evidence.means, f"{score}_chance")
    within = [
        (*key, _permutation_p([evidence.trials[place] for place in seeds.index], score))
        for key, seeds in evidence.results.groupby(["participant", *WINDOW])
    ]
    p_within = spread(pd.DataFrame(within, columns=["participant", *WINDOW, "p"]), "p")
    ends = windows["window_end"].to_numpy()
    return Curve(
        pd.concat([windows.reset_index(drop=True), _group(scores, chance, ceiling)], axis=1),
        pd.Series([onset(p, ends) for p in p_within], participants),
    )


def _permutation_p(seeds: Sequence[Trial], score: str) -> float:
    if any(score not in trial.shuffled for trial in seeds):
        return np.nan
    shuffled = np.mean([trial.shuffled[score] for trial in seeds], axis=0)
    return statistics.permutation_p(
        float(np.mean([each.scores[score] for each in seeds])), shuffled
    )


def _group(scores: np.ndarray, chance: np.ndarray, ceiling: float) -> pd.DataFrame:
    effects = scores - chance
    scaled = effects / np.where(ceiling > chance, ceiling - chance, np.nan)
    rows = []
    for window in range(scores.shape[1]):
        test = statistics.t_test(effects[:, window])
        rows.append(
            {"n": test.n}
            | mean_scores(pd.DataFrame({"score": scores[:, window]}), "score")
            | {"chance": chance[:, window].mean()}
            | estimate_cells("scaled", statistics.t_test(scaled[:, window]))
            | {"t": test.t, "p": test.p}
        )
    group = pd.DataFrame(rows)
    # A missing window might have held the largest t, so the correction needs them all.
    group["p_corrected"] = statistics.sign_flip_test(effects)
    above = effects.mean(axis=0) > 0
    group["significant"] = above & (group["p"] < PAPER_ALPHA)
    group["significant_corrected"] = above & (group["p_corrected"] < statistics.ALPHA)
    return group


def onset(p_values: np.ndarray, ends: np.ndarray) -> float:
    """The end of the first of three significant windows in a row.

    NaN if a window without a p-value could have decided it.
    """
    for first in range(len(p_values) - WINDOWS_IN_A_ROW + 1):
        run = p_values[first : first + WINDOWS_IN_A_ROW]
        if not (run >= PAPER_ALPHA).any():
            return np.nan if np.isnan(run).any() else float(ends[first])
    return NO_ONSET
