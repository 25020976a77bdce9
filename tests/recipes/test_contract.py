"""What holds for every decoder with every target."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from cube_ray.colours import COLOURS
from cube_ray.errors import InputError
from cube_ray.pipeline.predict import predict
from cube_ray.pipeline.trial_data import TrialData
from cube_ray.pipeline.trial_runner import run_trial
from tests.recipes.conftest import TEST

TARGETS = {
    "embedding": {},
    "patch_mean": {"kind": "patch_mean", "layer": 2, "width": 32},
    "patch_grid": {"kind": "patch_grid", "layer": 2, "width": 32},
    "blur_mix": {"kind": "blur_mix", "blurs": [1, 5]},
}
DECODERS = {
    "mlp": {},
    "spatial_filters": {"kind": "spatial_filters", "options": {"width": 32}},
    "own": {"kind": "lab_network:Net", "options": {"hidden": 48}},
    "ridge": {"kind": "ridge"},
}
RECIPES = [(t, d) for t in TARGETS for d in DECODERS if d != "ridge" or t == "embedding"]


def settings(target, decoder):
    return [f"target={json.dumps(TARGETS[target])}", f"decoder={json.dumps(DECODERS[decoder])}"]


def predict_as_the_study(tiny, trials, **options):
    files = [trial.decoder.location for trial in trials]
    data = tiny.path / "data"
    return predict(files, data / "eeg/sub-01/test.pt", data / "images/test_images", **options)


@pytest.mark.parametrize(("target", "decoder"), RECIPES)
def test_a_recipe_recovers_the_signal_and_predict_repeats_it(tiny, target, decoder):
    epochs = 8 if target == "patch_grid" else 40
    trials = tiny.train(*settings(target, decoder), f"training.epochs={epochs}")
    similarity = trials[0].predictions.read()[0]["similarity"]
    ranks = (similarity >= similarity.diagonal()[:, None]).sum(1)
    assert ranks.mean() < 3.5  # by chance 6.5, with a deviation of 1

    table = predict_as_the_study(tiny, trials, top=TEST)
    np.testing.assert_allclose(table.filter(like="similarity"), -np.sort(-similarity), atol=1e-4)


@pytest.mark.parametrize(
    ("target", "decoder"),
    [
        ("patch_mean", "own"),
        ("patch_grid", "mlp"),
        ("blur_mix", "spatial_filters"),
        ("embedding", "ridge"),
        ("embedding", "mlp"),
    ],
)
def test_every_view_trains_and_no_test_data_reaches_the_weights(tiny, target, decoder):
    overrides = [*settings(target, decoder), "variants=[colour, grey, joined]", "training.epochs=1"]
    overrides.append("target.view=foveated")
    trials = tiny.train(*overrides)
    by_role = {trial.cell.part.role: trial for trial in trials}
    outputs = {role: trial.predictions.read()[0] for role, trial in by_role.items()}
    assert not np.allclose(outputs["grey"]["similarity"], outputs["colour"]["similarity"])
    table = predict_as_the_study(tiny, [by_role["joined"]])
    np.testing.assert_allclose(
        table["similarity_1"], outputs["joined"]["similarity"].max(1), atol=1e-4
    )
    np.testing.assert_allclose(table[list(COLOURS)], outputs["joined"]["colours"], atol=1e-4)

    tiny.replace_with_noise("sub-01/test.pt")
    image = next(tiny.path.glob("data/images/test_images/*/*.jpg"))
    ImageOps.invert(Image.open(image)).save(image)
    (again,) = tiny.train(*overrides, "variants=[joined]")
    assert again.decoder.key != by_role["joined"].decoder.key
    np.testing.assert_equal(again.decoder.read()[0], by_role["joined"].decoder.read()[0])


def test_editing_ones_own_network_retrains_it_and_predict_wants_the_old_one(tiny):
    overrides = [*settings("embedding", "own"), "datasets.simulated.participants=[sub-01]"]
    trials = tiny.train(*overrides)
    assert tiny.plan(*overrides).is_done
    module, old = tiny.path / "lab_network.py", tiny.path / "old"
    old.mkdir()
    (old / module.name).write_text(module.read_text())
    module.write_text(module.read_text().replace("nn.Flatten()", "nn.Flatten(1)"))
    assert len(tiny.plan(*overrides).missing_trials) == 1
    with pytest.raises(InputError, match="has changed"):
        predict_as_the_study(tiny, trials)
    assert len(predict_as_the_study(tiny, trials, modules=old)) == TEST


@pytest.mark.parametrize("damaged", [False, True])
def test_a_broken_training_goes_on_from_its_checkpoint(tiny, damaged):
    (trial,) = tiny.train("checkpoint_seconds=0")
    unbroken = trial.decoder.read()
    checkpoint = tiny.path / trial.checkpoint.location
    (tiny.path / trial.decoder.location).unlink()

    def die_in_epoch_5(epoch, values):
        if epoch == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_trial(trial, TrialData(), die_in_epoch_5)
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-4] + b"rot!")
    epochs = []
    run_trial(trial, TrialData(), lambda epoch, values: epochs.append(epoch))
    assert epochs == list(range(1 if damaged else 6, 9))
    np.testing.assert_equal(trial.decoder.read(), unbroken)
    assert not checkpoint.exists()


def test_arms_share_what_they_can(tiny):
    axes = "axes={target.layer: [1, 2], datasets.simulated.channels: [[O1], [O1, O2]]}"
    plan = tiny.plan("target={kind: patch_mean}", axes, "variants=[image, colour]")
    assert len(plan.conditions) == 4 * 2 * 2
    assert len(plan.missing_trials) == 4 * 2 * 2
    assert len(plan.groundwork.members) == 2 * 2
    assert not plan.groundwork.segments[0].missing
    assert sorted(work.of.source.name for work in plan.groundwork.embeddings) == [
        f"tiny_{view}_layer{layer}_mean" for view in ("colour", "plain") for layer in (1, 2)
    ]
    for cell, trial in plan.trials.items():
        layer, channels = dict(cell.arm).values()
        assert trial.gallery[0].source.readout.layer == int(layer)
        assert list(trial.material.cohort.channels) == json.loads(channels)
