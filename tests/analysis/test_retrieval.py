import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import top_k_accuracy_score

from cube_ray.analysis.retrieval import best_matches, ranks, within_top

# Few distinct values, so that ties are the rule.
tied_similarities = st.integers(1, 8).flatmap(
    lambda size: arrays(np.float32, (size, size), elements=st.sampled_from([-1.0, 0.0, 0.5, 1.0]))
)


@pytest.mark.parametrize("k", [1, 5])
def test_accuracy_agrees_with_scikit_learn(k):
    similarity = np.random.default_rng(0).normal(size=(200, 200)) + 2 * np.eye(200)
    expected = top_k_accuracy_score(np.arange(200), similarity, k=k)
    assert np.diagonal(within_top(similarity, k)[0]).mean() == expected
    assert (ranks(similarity) <= k).mean() == expected
    assert within_top(similarity, k)[0].mean() == pytest.approx(k / 200)


def test_a_constant_decoder_scores_chance_or_less():
    one_ranking = np.tile(np.arange(20.0), (20, 1))
    assert np.diagonal(within_top(one_ranking, 1)[0]).mean() == 1 / 20
    assert not within_top(np.ones((20, 20)), 5)[0].any()


def test_nan_counts_against_the_image_that_was_shown():
    similarity = np.eye(3)
    similarity[0, 0] = similarity[1, 2] = np.nan
    assert ranks(similarity).tolist() == [3, 2, 1]


@given(tied_similarities, st.sampled_from([1, 5]))
def test_ranks_hits_and_matches_tell_one_story_despite_ties(similarity, k):
    shown = np.arange(len(similarity))
    orders = [
        sorted(shown, key=lambda image: (-row[image], image == own))
        for own, row in enumerate(similarity)
    ]
    expected = np.array([order.index(own) + 1 for own, order in enumerate(orders)])
    assert ranks(similarity).tolist() == expected.tolist()
    assert np.diagonal(within_top(similarity, k)[0]).tolist() == (expected <= k).tolist()
    assert best_matches(similarity, k).tolist() == [order[:k] for order in orders]
