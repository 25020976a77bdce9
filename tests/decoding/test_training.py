import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from cube_ray.config import Training
from cube_ray.decoding.blur_prior import MIDDLE, BlurPrior
from cube_ray.decoding.inference import apply_decoder
from cube_ray.decoding.losses import colour_loss, contrastive_loss
from cube_ray.decoding.targets import join_embeddings
from cube_ray.decoding.training import Trainer, TrainingSet
from cube_ray.errors import WorkFailed
from tests.reference.decoder import plain_similarity, train_plainly

SETTINGS = Training(epochs=30, learning_rate=3e-3, batch_size=128)
AUTHORS_NAMES = {"input": "network.input", "residual": "network.residual", "norm": "network.norm"}
AUTHORS_NAMES |= {f"colour{n}": f"projector.{2 * n}" for n in range(3)}


def planted(strength=1.0, dtype=torch.float32, shuffled=False):
    """400 training samples, and the signals and gallery of 200 others."""
    torch.manual_seed(1)
    embeddings = F.normalize(torch.randn(600, 32))
    signals = (strength * embeddings @ torch.randn(32, 60) + 0.3 * torch.randn(600, 60)).view(
        -1, 6, 10
    )
    images = torch.randperm(400) if shuffled else torch.arange(400)
    targets = embeddings[:400].repeat(3, 1, 1).to(dtype)
    data = TrainingSet(
        signals[:400].to(dtype), images, targets, (embeddings[:400, :13] > 0).float()
    )
    return data, signals[400:].numpy(), embeddings[400:]


def trained(data, settings=SETTINGS, seed=(0, 0), **options):
    trainer = Trainer(data, settings, seed, **options)
    list(trainer.epochs())
    return trainer


def top1(data, signals, gallery):
    similarity = apply_decoder(trained(data).decoder, signals, gallery)["similarity"]
    return (similarity.argmax(1) == np.arange(len(signals))).mean()


def test_twenty_steps_match_the_authors(shared):
    stored = np.load(shared / "reference/training_steps.npz")
    reference = {name: torch.tensor(stored[name]) for name in stored}
    targets = F.normalize(reference["targets"], dim=-1)
    data = TrainingSet(reference["eeg"], torch.arange(96), targets, reference["colours"])
    settings = Training(epochs=20, learning_rate=1e-3, dropout=0, projector=(512, 256))
    trainer = Trainer(data, settings, (0, 0))
    assert_close(trainer.decoder.logit_scale.data, reference["init_logit_scale"])
    for theirs, ours in AUTHORS_NAMES.items():
        layer = trainer.decoder.get_submodule(ours)
        layer.load_state_dict({k: reference[f"init_{theirs}_{k}"] for k in ("weight", "bias")})

    levels = [trainer.prior.levels.tolist() for _ in trainer.epochs()]

    assert levels == reference["levels_after"].tolist()
    np.testing.assert_allclose(trainer.losses, stored["losses"], rtol=1e-5)
    expected = (reference["final_embedding"], reference["final_colour_logits"])
    assert_close(trainer.decoder(reference["eeg"]), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_planted_signal_is_decoded(dtype):
    assert top1(*planted(dtype=dtype)) > 0.9


@pytest.mark.parametrize("null", [{"strength": 0.0}, {"shuffled": True}])
def test_noise_and_shuffled_labels_give_chance(null):
    assert top1(*planted(**null)) <= 5 / 200  # chance is 1 in 200; 6 has p < .001


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_accuracy_is_that_of_a_plain_loop_within_seed_noise(dtype):
    data, signals, gallery = planted()
    lower = TrainingSet(data.signals.to(dtype), data.images, data.targets.to(dtype), None)
    ours, plain = [], []
    for seed in range(5):
        decoder = trained(lower, Training(epochs=150), (seed, 0)).decoder
        ours.append(apply_decoder(decoder, signals, gallery)["similarity"])
        training = (data.signals, data.targets, data.colours)
        model = train_plainly(*training, epochs=150, seed=seed, device="cpu")
        plain.append(plain_similarity(model, torch.tensor(signals), gallery))
    ours, plain = ((np.argmax(each, 2) == np.arange(200)).mean(1) for each in (ours, plain))
    assert 0.05 < plain.mean() < 0.95  # or a difference could not show
    assert abs(ours.mean() - plain.mean()) < 2 * plain.std(ddof=1)


def test_the_seed_and_the_role_fix_the_weights():
    data, settings = planted()[0], Training(epochs=2, batch_size=128)
    first, again, other_role, other_seed = (
        trained(data, settings, seed).decoder.network.input.weight
        for seed in ((0, 0), (0, 0), (0, 1), (1, 0))
    )
    assert torch.equal(first, again)
    assert not torch.allclose(first, other_role, atol=1e-2)
    assert not torch.allclose(other_role, other_seed, atol=1e-2)


def test_without_the_contrastive_loss_colours_are_learnt_and_targets_ignored():
    data, signals, gallery = planted()
    other_targets = TrainingSet(data.signals, data.images, data.targets.flip(1), data.colours)
    first, second = (
        apply_decoder(trained(each, contrastive=False).decoder, signals, None)["colours"]
        for each in (data, other_targets)
    )
    assert np.array_equal(first, second)
    assert ((first > 0.5) == (gallery[:, :13] > 0).numpy()).mean() > 0.8


@given(st.integers(1, 40), st.floats(0.1, 100), st.integers(0, 1000))
def test_the_contrastive_loss_and_its_gradient_are_those_of_cross_entropy(size, spread, seed):
    torch.manual_seed(seed)
    logits, truth = (spread * torch.randn(size, size)).requires_grad_(), torch.arange(size)
    expected = (F.cross_entropy(logits, truth) + F.cross_entropy(logits.T, truth)) / 2
    found = contrastive_loss(logits)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(3 * loss, logits) for loss in (found, expected)))


def test_unlabelled_images_are_left_out_of_the_colour_loss():
    logits, shares = torch.randn(6, 13, requires_grad=True), torch.rand(6, 13)
    shares[4:] = torch.nan
    loss = colour_loss(logits, shares)
    assert_close(loss, F.binary_cross_entropy_with_logits(logits[:4], shares[:4]))
    assert not torch.autograd.grad(loss, logits)[0][4:].any()
    assert colour_loss(logits[4:], shares[4:]) == 0


def test_a_last_batch_of_one_gets_the_middle_blur():
    prior = BlurPrior(3)
    prior.levels[:] = 0
    prior.update(torch.tensor([1]), torch.tensor([9.0]))
    assert prior.levels.tolist() == [0, MIDDLE, 0]


def test_patience_stops_a_stalled_training():
    stalled = Training(epochs=30, learning_rate=1e-12, dropout=0, patience=5)
    assert len(trained(planted()[0], stalled, contrastive=False).losses) == 6


def test_cosine_similarity_bounds_the_logits():
    trainer = trained(planted()[0], Training(epochs=30, learning_rate=3e-3, similarity="cosine"))
    assert 1.5 < trainer.prior.scores.max() <= F.softplus(trainer.decoder.logit_scale)


def test_a_loss_that_is_not_finite_fails():
    with pytest.raises(WorkFailed, match="learning_rate"):
        trained(planted()[0], Training(learning_rate=1e30))


def test_joined_embeddings_are_concatenated_and_renormalised():
    parts = [F.normalize(torch.randn(5, width)) for width in (8, 3)]
    assert_close(join_embeddings(parts), F.normalize(torch.cat(parts, 1)))
