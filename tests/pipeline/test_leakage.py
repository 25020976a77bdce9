"""Test data never informs training. Trials run here as a worker runs them, without Ray."""

import numpy as np
import pytest
import torch

from cube_ray.pipeline.participants import store_participant
from cube_ray.pipeline.trial_data import TrialData
from cube_ray.pipeline.trial_runner import run_trial


def replace_with_noise(file):
    content = torch.load(file, weights_only=False)
    noise = np.random.default_rng(0).normal(size=content["eeg"].shape).astype(np.float16)
    torch.save(content | {"eeg": noise}, file, pickle_protocol=5)


def train_afresh(folder, protocol, role="joined"):
    """The weights and the predictions of sub-01's decoder."""
    for stored in (*folder.path.glob("store/decoders/*"), *folder.path.glob("store/predictions/*")):
        stored.unlink()
    plan = folder.plan("experiments=[objects]")
    for member in plan.groundwork.missing_members:
        store_participant(member)
    (trial,) = (
        trial
        for cell, trial in plan.trials.items()
        if (cell.participant, cell.protocol, cell.part.role) == ("sub-01", protocol, role)
    )
    run_trial(trial, TrialData())
    return trial.decoder.read()[0], trial.predictions.read()[0]


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


@pytest.mark.parametrize("protocol", ["intra", "inter"])
def test_noise_for_all_test_recordings_and_labels_leaves_the_weights_identical(copied, protocol):
    weights, predictions = train_afresh(copied, protocol)
    for file in copied.path.glob("data/eeg/*/test.pt"):
        replace_with_noise(file)
    file, rng = copied.path / "data/colour_annotations/test.npy", np.random.default_rng(0)
    np.save(file, {name: rng.uniform(size=13) for name in np.load(file, allow_pickle=True).item()})
    new_weights, new_predictions = train_afresh(copied, protocol)
    assert same(new_weights, weights)
    assert not same(new_predictions, predictions)


def test_the_held_out_participant_is_absent_from_inter_training(copied):
    before = train_afresh(copied, "inter")[0]
    replace_with_noise(copied.path / "data/eeg/sub-01/train.pt")
    assert same(train_afresh(copied, "inter")[0], before)
    replace_with_noise(copied.path / "data/eeg/sub-03/train.pt")
    assert not same(train_afresh(copied, "inter")[0], before)


def test_grey_and_colour_start_alike_and_the_two_image_decoders_do_not(finished):
    trials = {cell.part.role: trial for cell, trial in finished.plan().trials.items()}
    seeds = {role: trial.decoder.inputs["seed"] for role, trial in trials.items()}
    assert seeds["grey"] == seeds["colour"] == seeds["image2"] != seeds["image"]
