"""Intervals and tests. A NaN among the values gives NaN: nothing is ever left out unnoticed."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special  # scipy.stats takes a second longer to import, and every run ends here

ALPHA = 0.05
SIGN_FLIPS = 2**13  # so the test is exact up to 13 participants
SHUFFLES = 1999
RESAMPLES = 10_000
ROUNDING = 1e-10  # scores are fractions: smaller differences are arithmetic, not effects


@dataclass(frozen=True)
class Estimate:
    """A mean, its 95% interval, and the two-sided t-test of whether it is zero."""

    n: int
    mean: float
    low: float = np.nan
    high: float = np.nan
    t: float = np.nan
    p: float = np.nan


def t_test(values: ArrayLike) -> Estimate:
    """One value, or values that do not vary, give no interval and no test."""
    sample = np.asarray(values, dtype=np.float64)
    n = len(sample)
    mean = float(sample.mean()) if n else np.nan
    if n < 2 or np.isnan(mean):
        return Estimate(n, mean)
    error = float(sample.std(ddof=1) / np.sqrt(n))
    if error < ROUNDING:
        return Estimate(n, mean)
    margin = error * float(special.stdtrit(n - 1, 1 - ALPHA / 2))
    t = mean / error
    return Estimate(
        n, mean, mean - margin, mean + margin, t, 2 * float(special.stdtr(n - 1, -abs(t)))
    )


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's correction. Tests that could not be made still count towards the family's size."""
    p = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(p)  # NaN goes last
    corrected = np.empty_like(p)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)


def sign_flip_test(effects: ArrayLike) -> np.ndarray:
    """Two-sided p for each column of [participants, tests], corrected by the largest |t|."""
    sample = np.asarray(effects, dtype=np.float64)
    n = len(sample)
    if n < 2 or np.isnan(sample).any():
        return np.full(sample.shape[1], np.nan)
    if 2**n <= SIGN_FLIPS:
        flipped = np.arange(2**n)[:, None] >> np.arange(n) & 1
    else:
        flipped = np.random.default_rng(0).integers(2, size=(SIGN_FLIPS, n))
        flipped[0] = 0
    # The sum over the norm rises with t, and stays finite when all participants agree.
    norms = np.linalg.norm(sample, axis=0)
    statistics = np.abs((1 - 2 * flipped) @ (sample / np.where(norms > ROUNDING, norms, np.inf)))
    return (statistics.max(axis=1)[:, None] >= statistics[0] - ROUNDING).mean(axis=0)


def smallest_sign_flip_p(participants: int) -> float:
    return 2.0 ** (1 - participants)


def shuffled_scores(pairings: np.ndarray) -> np.ndarray:
    """The mean score under each of `SHUFFLES` permutations of predictions across images.

    `pairings[i, j]` scores prediction i against image j. The permutations depend on the number of
    images alone, so the results of seeds that share test recordings can be averaged.
    """
    return pairings.ravel()[_shuffled_cells(len(pairings))].mean(axis=1)


@lru_cache(maxsize=4)
def _shuffled_cells(images: int) -> np.ndarray:
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(images), (SHUFFLES, 1)), axis=1)
    return np.arange(images) * images + orders


def permutation_p(score: float, shuffled: np.ndarray) -> float:
    """One-sided: the share of permutations, the true pairing included, that score as much."""
    return float((1 + np.sum(shuffled >= score - ROUNDING)) / (1 + len(shuffled)))


def bootstrap_mean(values: ArrayLike) -> Estimate:
    """The mean, with a 95% percentile interval."""
    sample = np.asarray(values, dtype=np.float64)
    if len(sample) < 2 or np.ptp(sample) < ROUNDING:
        return t_test(sample)
    means = np.random.default_rng(0).choice(sample, (RESAMPLES, len(sample))).mean(axis=1)
    low, high = np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(len(sample), float(sample.mean()), float(low), float(high))
