"""Scores of object retrieval.

`similarity` is [recordings, gallery], and recording i was of image i. The image that was shown
loses every tie, so a decoder that tells no images apart scores chance or less.
"""

import numpy as np


def ranks(similarity: np.ndarray) -> np.ndarray:
    """The place of the image that was shown in each recording's ranking; 1 is first."""
    # Counting those strictly behind it makes a NaN on either side count against it.
    behind = similarity < np.diagonal(similarity)[:, None]
    return similarity.shape[1] - behind.sum(axis=1)


def within_top(similarity: np.ndarray, *ks: int) -> list[np.ndarray]:
    """For each k, whether recording i would be a top-k hit, had it been of image j.

    The diagonal's mean is the accuracy. The mean of the whole is its expectation when the
    predictions are permuted across images.
    """
    ordered, gallery = np.sort(similarity, axis=1), similarity.shape[1]
    return [similarity > (ordered[:, [-k - 1]] if k < gallery else -np.inf) for k in ks]


def best_matches(similarity: np.ndarray, k: int) -> np.ndarray:
    """[recordings, up to k]: the gallery's leading images, best first, agreeing with `ranks`."""
    remaining = similarity.astype(np.float64)
    np.fill_diagonal(remaining, np.nextafter(np.diagonal(remaining), -np.inf))
    matches = np.empty((len(remaining), min(k, remaining.shape[1])), dtype=np.int32)
    for place in range(matches.shape[1]):
        matches[:, place] = remaining.argmax(axis=1)
        remaining[np.arange(len(remaining)), matches[:, place]] = -np.inf
    return matches
