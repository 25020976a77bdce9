import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cube_ray.analysis import statistics


@given(st.integers(2, 30), st.integers(0, 1000))
def test_the_t_test_agrees_with_scipy(n, seed):
    values = np.random.default_rng(seed).normal(0.3, 1, n)
    ours, theirs = statistics.t_test(values), stats.ttest_1samp(values, 0)
    assert (ours.t, ours.p) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval())


@pytest.mark.parametrize("values", [[], [0.2], [0.2, np.nan, 0.3], [0.1 + 0.2, 0.3, 0.3]])
def test_too_few_missing_or_unvarying_values_give_no_test(values):
    assert np.isnan(statistics.t_test(values).p)


def test_holm_on_a_worked_example():
    assert statistics.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert statistics.holm([np.nan, 0.02, 0.9]) == pytest.approx([np.nan, 0.06, 1], nan_ok=True)


@pytest.mark.parametrize(("participants", "tolerance"), [(8, 1e-12), (14, 0.02)])
def test_sign_flips_agree_with_scipys_exact_distribution_of_the_largest_t(participants, tolerance):
    effects = np.random.default_rng(1).normal([0, 0.5, 1, -1], 1, (participants, 4))

    def t(sample):
        return np.abs(stats.ttest_1samp(sample, 0, axis=-2).statistic)

    def largest_t(signs, axis):
        return t(signs[..., None] * effects).max(axis=-1)

    null = stats.permutation_test(
        [np.ones(participants)], largest_t, permutation_type="samples", n_resamples=np.inf
    ).null_distribution
    expected = (null[:, None] >= t(effects) - 1e-9).mean(axis=0)
    assert statistics.sign_flip_test(effects) == pytest.approx(expected, abs=tolerance)


def test_four_participants_cannot_go_below_an_eighth():
    effects = np.array([[1.0, 0], [1.1, 0], [1.2, 0], [0.9, 0]])
    assert statistics.sign_flip_test(effects).tolist() == [0.125, 1]
    assert statistics.smallest_sign_flip_p(4) == 0.125


def test_the_bootstrap_agrees_with_scipy():
    values = np.random.default_rng(0).exponential(size=12)
    ours = statistics.bootstrap_mean(values)
    theirs = stats.bootstrap([values], np.mean, method="percentile", rng=1).confidence_interval
    assert (ours.low, ours.high) == pytest.approx(theirs, rel=0.03)


def test_null_effects_give_the_nominal_false_positive_rates():
    studies = np.random.default_rng(0).normal(size=(1000, 8, 12))
    p = np.array([[statistics.t_test(window).p for window in study.T] for study in studies])
    assert 0.007 < (p < 0.01).mean() < 0.013
    assert 0.03 < np.mean([(statistics.holm(each) < 0.05).any() for each in p]) < 0.07
    assert 0.03 < np.mean([(statistics.sign_flip_test(s) < 0.05).any() for s in studies]) < 0.07


def test_rare_hits_by_chance_are_not_called_above_chance_too_often():
    # Top-1 among 200 is skewed under the null, which neither test assumes.
    studies = (np.random.default_rng(0).binomial(200, 1 / 200, (500, 10, 12)) - 1) / 200
    above = studies.mean(axis=1) > 0
    p = np.array([[statistics.t_test(window).p for window in study.T] for study in studies])
    corrected = np.array([statistics.sign_flip_test(study) for study in studies])
    assert (above & (p < 0.01)).mean() < 0.01
    assert (above & (corrected < 0.05)).any(axis=1).mean() < 0.05


def test_equal_values_give_no_interval_rather_than_one_of_no_width():
    for estimate in statistics.t_test([0.125, 0.125]), statistics.bootstrap_mean([0.1, 0.1]):
        assert np.isnan([estimate.low, estimate.high]).all()
