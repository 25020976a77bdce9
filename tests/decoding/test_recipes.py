"""Each target and decoder against a plain implementation, and training that is broken off."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch.testing import assert_close

from cube_ray.config import Training
from cube_ray.config.recipe import Network, Recipe, RidgeOptions, SpatialFilterOptions, Target
from cube_ray.decoding import targets
from cube_ray.decoding.features import Features
from cube_ray.decoding.networks import SpatialFilters
from cube_ray.decoding.ridge import fit_ridge
from cube_ray.decoding.targets import TargetModel
from cube_ray.decoding.training import Trainer
from cube_ray.decoding.training_set import TrainingSet
from cube_ray.decoding.validation import mean_reciprocal_rank
from tests.reference.recipes import TARGETS, PlainSpatialFilters, plain_ridge

CPU = torch.device("cpu")
SHAPES = {"patch_mean": (64,), "patch_grid": (9, 64), "blur_mix": (3, 16)}


def target_of(kind):
    return Target(kind=kind, **({"blurs": (1, 3, 5)} if kind == "blur_mix" else {"width": 16}))


def tables_of(kind, rows):
    return list(rows.unbind(1)) if kind == "blur_mix" else [rows]


def learned(kind, views=1, samples=50):
    """A training set with a learned target, and a blueprint with dropout and batch norm."""
    torch.manual_seed(0)
    tables = [tables_of(kind, torch.randn(samples, *SHAPES[kind])) for _ in range(views)]
    signals, colours = torch.randn(samples, 4, 6), torch.rand(samples, 13)
    data = TrainingSet(signals, torch.arange(samples), Features(tables, CPU), colours)
    settings = Training(epochs=4, learning_rate=1e-3, batch_size=24)
    network = Network(kind="spatial_filters", options={"width": 8})
    return data, data.blueprint(Recipe(target_of(kind), network, settings))


def copy_weights(ours, plain):
    for own, theirs in zip(by_shape(ours), by_shape(plain), strict=True):
        own.data.copy_(theirs.data.view_as(own))


def by_shape(module):
    return sorted(module.parameters(), key=torch.numel)


@pytest.mark.parametrize("kind", TARGETS)
def test_targets_and_their_gradients_are_the_plain_ones(kind, monkeypatch):
    monkeypatch.setitem(targets.VALUES_A_CHUNK, "cpu", 7 * 9 * 64)  # several chunks, one short
    torch.manual_seed(0)
    rows = 5 + 3 * torch.randn(30, *SHAPES[kind])
    features = Features([tables_of(kind, rows)], CPU)
    ours = TargetModel(target_of(kind), features.shapes).eval()
    ours.standardise_on(features, torch.arange(20))
    plain = TARGETS[kind](rows[:20], 16).eval()
    copy_weights(ours, plain)

    found, expected = ours(features.take(torch.arange(30))), F.normalize(plain(rows))
    assert_close(found, expected, atol=1e-4, rtol=0)
    for output in (found, expected):
        output[:, 0].sum().backward()
    for own, theirs in zip(by_shape(ours), by_shape(plain), strict=True):
        assert_close(own.grad, theirs.grad, atol=1e-3, rtol=1e-3)


def test_spatial_filters_are_the_plain_ones():
    ours, plain = SpatialFilters(7, 11, 16, SpatialFilterOptions()), PlainSpatialFilters(7, 11, 16)
    copy_weights(ours, plain)
    signals, outputs = torch.randn(9, 7, 11), []
    for network in (ours, plain):
        torch.manual_seed(0)
        outputs.append(network(signals))
    assert_close(*outputs, atol=1e-5, rtol=0)


def test_features_come_from_each_samples_own_view():
    tables = [[torch.full((4, 2), view) + torch.arange(4)[:, None] / 10] for view in range(3)]
    (taken,) = Features(tables, CPU).take(torch.tensor([3, 0, 2, 3]), torch.tensor([0, 1, 2, 2]))
    assert_close(taken[:, 0], torch.tensor([0.3, 1.0, 2.2, 2.3]))


@pytest.mark.parametrize("features", [30, 600], ids=["primal", "dual"])
def test_ridge_is_scikit_learns_at_the_best_penalty(features):
    torch.manual_seed(0)
    y = F.normalize(1 + torch.randn(200, 8))
    x = 2 + y @ torch.randn(8, features) + features**0.5 / 3 * torch.randn(200, features)
    shares, held_out = (y[:, :1] + torch.rand(200, 13) / 4).clamp(0, 1), torch.arange(200) % 4 == 0
    shares[:30] = torch.nan
    data = TrainingSet(x.view(200, 3, -1), torch.arange(200), y[None], shares)
    fit = fit_ridge(data, data.blueprint(Recipe(network=Network(kind="ridge"))), held_out)

    model, best = plain_ridge(x.numpy(), y.numpy(), held_out.numpy(), RidgeOptions().penalties)
    assert fit.penalties["embedding"] == best
    embedding, colour_logits = fit.decoder(data.signals)
    assert_close(embedding + y.mean(0), torch.tensor(model.predict(x)).float(), atol=1e-4, rtol=0)
    penalty = fit.penalties["colours"] * float(x[30:].var(0, correction=0).mean()) * 170
    colours = Ridge(penalty).fit(x[30:], shares[30:]).predict(x).clip(0, 1)
    assert_close(colour_logits.sigmoid(), torch.tensor(colours).float(), atol=1e-4, rtol=0)


def test_ties_and_nan_count_against_the_image_that_was_shown():
    similarity = np.array([[3, 1, 2], [1, 1, 0], [0, 0, np.nan], [5, 4, 4.5]])
    expected = np.mean([1, 1 / 2, 1 / 3, 1 / 2])
    assert mean_reciprocal_rank(similarity, torch.tensor([10, 20, 70, 70])) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("kind", TARGETS)
def test_a_resumed_training_ends_as_an_unbroken_one(kind):
    data, blueprint = learned(kind, views=3)
    unbroken, broken, resumed = (
        Trainer(data, blueprint.recipe.training, (0, 0), blueprint=blueprint) for _ in range(3)
    )
    list(unbroken.epochs())
    epochs = broken.epochs()
    next(epochs), next(epochs)
    resumed.resume(broken.state())
    assert len(list(resumed.epochs())) == 2
    assert resumed.losses == unbroken.losses
    assert_close(resumed.state(), unbroken.state(), atol=0, rtol=0)


def test_images_outside_the_training_samples_touch_nothing():
    def train(spoil):
        data, blueprint = learned("patch_grid")
        if spoil:
            data.targets.tables[0][0][40:] = 1e3
        rest = data.select(torch.arange(50) < 40)
        trainer = Trainer(rest, blueprint.recipe.training, (0, 0), blueprint=blueprint)
        next(trainer.epochs())
        return trainer.state()

    assert_close(train(spoil=True), train(spoil=False), atol=0, rtol=0)
