"""Scores of colour decoding, and of answers that ignore the brain.

`shares` are the fractions of raters who chose each colour and `probabilities` a decoder's
estimates of them, both [images, colours]. An answer is a set of colours, as a boolean row.
"""

from dataclasses import dataclass

import numpy as np

THRESHOLD = 1 / 3
PUBLISHED_THRESHOLD = 0.33


def chosen(shares: np.ndarray, threshold: float = THRESHOLD) -> np.ndarray:
    # Shares of exactly a third are common, and count.
    return np.asarray(shares, dtype=np.float64) >= threshold


def f_matrix(answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[answers, labels]: 2TP / (2TP + FP + FN) of every pairing; 0 where both sets are empty.

    The diagonal's mean is a decoder's F-score. The mean of the whole is its expectation when the
    predictions are permuted across images.
    """
    shared = answers.astype(np.float64) @ labels.T.astype(np.float64)
    return _f(shared, answers.sum(axis=1, dtype=np.float64)[:, None] + labels.sum(axis=1))


def _f(shared: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return 2 * shared / np.maximum(sizes, 1)


def f_as_published(probabilities: np.ndarray, shares: np.ndarray) -> float:
    """The paper's F-score. It sees the test labels: each prediction is rescaled to their sum."""
    totals = probabilities.sum(axis=1, keepdims=True, dtype=np.float64)
    rescaled = probabilities / np.where(totals > 0, totals, 1) * shares.sum(axis=1, keepdims=True)
    answers, labels = chosen(rescaled, PUBLISHED_THRESHOLD), chosen(shares, PUBLISHED_THRESHOLD)
    return float(
        _f((answers & labels).sum(axis=1), answers.sum(axis=1) + labels.sum(axis=1)).mean()
    )


def mean_auc(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Area under the ROC curve, averaged over the colours that some images have and some lack."""
    areas = []
    for scores, is_present in zip(probabilities.T, labels.T, strict=True):
        present, absent = scores[is_present], np.sort(scores[~is_present])
        if len(present) and len(absent):
            beaten = absent.searchsorted(present, "left") + absent.searchsorted(present, "right")
            areas.append(beaten.sum() / len(present) / (2 * len(absent)))  # a tie counts as half
    return float(np.mean(areas)) if areas else np.nan


@dataclass(frozen=True)
class Guess:
    """A way to answer without the recording: draw one of `answers` with these probabilities."""

    answers: np.ndarray
    probabilities: np.ndarray

    def expected_f(self, labels: np.ndarray) -> float:
        return float(self.probabilities @ f_matrix(self.answers, labels).mean(axis=1))


def guesses(train_shares: np.ndarray) -> dict[str, Guess]:
    """The best fixed answer and the paper's two chance levels, from the training labels alone."""
    labels = chosen(train_shares)
    if not labels.any():
        return {}
    return {
        "fixed": Guess(best_fixed_answer(labels)[None], np.ones(1)),
        "frequency": _two_colours(train_shares.mean(axis=0, dtype=np.float64)),
        "uniform": _two_colours(np.ones(labels.shape[1])),
    }


def best_fixed_answer(labels: np.ndarray) -> np.ndarray:
    """The one set of colours with the highest mean F-score on `labels`."""
    colours = np.arange(labels.shape[1])
    candidates = []
    for size in colours + 1:
        # Once the size is fixed, each colour adds its own worth, so the worthiest are the best.
        worth = (1 / (size + labels.sum(axis=1))) @ labels
        candidates.append(np.isin(colours, np.argsort(-worth, kind="stable")[:size]))
    return candidates[f_matrix(np.array(candidates), labels).mean(axis=1).argmax()]


def _two_colours(weights: np.ndarray) -> Guess:
    """Two colours drawn in turn, without replacement, in proportion to `weights`."""
    single = np.eye(len(weights), dtype=bool)
    chance = weights / weights.sum()
    if np.count_nonzero(chance) == 1:
        return Guess(single, chance)
    first, second = np.nonzero(~single)
    return Guess(
        single[first] | single[second], chance[first] * chance[second] / (1 - chance[first])
    )
