import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit
from sklearn.metrics import f1_score, roc_auc_score

from cube_ray.analysis.colour_scores import (
    best_fixed_answer,
    chosen,
    f_as_published,
    f_matrix,
    guesses,
    mean_auc,
)
from cube_ray.colours import COLOURS
from tests.analysis.grids import draw_shares

answers = arrays(bool, (5, 6), fill=st.nothing())


@given(answers, answers)
def test_f_agrees_with_scikit_learn(decoded, labels):
    expected = f1_score(labels, decoded, average="samples", zero_division=0)
    assert np.diagonal(f_matrix(decoded, labels)).mean() == pytest.approx(expected)


def test_chance_is_the_mean_over_every_permutation():
    decoded, labels = chosen(draw_shares(4, "decoded")), chosen(draw_shares(4, "labels"))
    permuted = [
        f1_score(labels, decoded[list(order)], average="samples", zero_division=0)
        for order in itertools.permutations(range(4))
    ]
    assert f_matrix(decoded, labels).mean() == pytest.approx(np.mean(permuted))


def test_exactly_a_third_counts_and_a_hair_less_does_not():
    assert chosen(np.arange(1, 50) / (3 * np.arange(1, 50))).all()
    assert not chosen(np.array([0.33, np.nextafter(1 / 3, 0)])).any()


def test_auc_agrees_with_scikit_learn_and_skips_colours_that_never_vary():
    labels, decoded = chosen(draw_shares(80, "labels")), draw_shares(80, "ties")
    labels[:, 0], labels[:, 1] = True, False
    assert mean_auc(decoded, labels) == pytest.approx(roc_auc_score(labels[:, 2:], decoded[:, 2:]))
    assert mean_auc(np.full((80, 13), 0.2), labels) == 0.5
    assert np.isnan(mean_auc(decoded[:1], labels[:1]))


@given(answers)
def test_no_fixed_answer_beats_the_best(labels):
    every_answer = np.array(list(itertools.product([False, True], repeat=6)))
    best = f_matrix(best_fixed_answer(labels)[None], labels).mean()
    assert best == pytest.approx(f_matrix(every_answer, labels).mean(axis=1).max())


def test_guessing_by_frequency_agrees_with_drawing():
    shares = draw_shares(50, "train") * np.linspace(0.2, 1, 13)
    labels, rng = chosen(shares), np.random.default_rng(0)
    drawn = np.zeros((4000, 13), dtype=bool)
    for answer in drawn:
        answer[rng.choice(13, 2, replace=False, p=shares.sum(axis=0) / shares.sum())] = True
    expected = f_matrix(drawn, labels).mean()
    assert guesses(shares)["frequency"].expected_f(labels) == pytest.approx(expected, abs=0.004)


def test_labels_of_one_colour_or_none_still_give_baselines_or_none():
    only_red = np.eye(13)[[0, 0]]
    assert guesses(only_red)["frequency"].expected_f(chosen(only_red)) == 1
    assert guesses(np.empty((0, 13))) == {}


def test_the_published_score_agrees_with_the_authors_code(shared):
    reference = np.load(shared / "reference/training_steps.npz")
    ours = f_as_published(expit(reference["final_colour_logits"]), reference["colours"])
    assert ours == pytest.approx(reference["final_colour_f_as_published"], abs=1e-6)


def test_baselines_on_the_real_labels(real_labels):
    train, test = real_labels["train_colours"], np.array([*real_labels["test_colours"].values()])
    found = {name: round(each.expected_f(chosen(test)), 3) for name, each in guesses(train).items()}
    assert found == {"uniform": 0.164, "frequency": 0.225, "fixed": 0.428}
    fixed = set(np.array(COLOURS)[best_fixed_answer(chosen(train))])
    assert fixed == {"white", "beige", "black", "grey", "brown"}
    learnt_nothing = np.tile(train.mean(axis=0), (len(test), 1))
    assert round(f_as_published(learnt_nothing, test), 3) == 0.139
