import shutil

import mne
import numpy as np
import pandas as pd
import pytest
import torch

from cube_ray.cli import main
from cube_ray.colours import COLOURS
from cube_ray.errors import InputError
from cube_ray.pipeline.predict import load_decoder, predict
from cube_ray.pipeline.trial_data import TrialData
from cube_ray.pipeline.trial_runner import run_trial
from cube_ray.vision.hub import download


def pair(folder, protocol):
    listed = pd.read_csv(folder.path / "store/reports/small/decoders.csv")
    wanted = "participant == 'sub-02' and protocol == @protocol and role in ('image', 'colour')"
    return listed.query(f"{wanted} and window_start == 0 and window_end == 0.2")["file"].tolist()


@pytest.fixture
def epochs(finished):
    content = torch.load(finished.path / "data/eeg/sub-02/test.pt", weights_only=False)
    info = mne.create_info(list(content["ch_names"]), 50, "eeg")
    metadata = pd.DataFrame({"image": np.ravel(content["img"])})
    trials = np.concatenate(content["eeg"]).astype(float)
    return mne.EpochsArray(trials, info, metadata=metadata, verbose="error")


def test_the_command_reproduces_the_studys_scores(finished, tmp_path):
    data, out = finished.path / "data", tmp_path / "predicted.csv"
    arguments = [f"--epochs={data}/eeg/sub-02/test.pt", f"--images={data}/images/test_images"]
    arguments = ["predict", *pair(finished, "inter"), *arguments, f"--out={out}"]
    assert main(arguments) == 0
    table = pd.read_csv(out)
    shown = table["shown"]
    hits = table[[f"image_{rank}" for rank in range(1, 6)]].eq(shown, axis=0)
    labels = np.load(data / "colour_annotations/test.npy", allow_pickle=True).item()
    truth, said = np.stack([labels[name] for name in shown]) >= 1 / 3, table[list(COLOURS)] >= 1 / 3
    f_score = (2 * (truth & said).sum(axis=1) / (truth.sum(1) + said.sum(axis=1))).mean()

    wanted = "experiment == 'objects' and protocol == 'inter' and variant == 'colour'"
    row = finished.results().query(f"{wanted} and participant == 'sub-02'").iloc[0]
    found = (hits["image_1"].mean(), hits.any(axis=1).mean(), f_score)
    assert found == pytest.approx((row["top1"], row["top5"], row["colour_f"]))
    assert table["simulated"].all()
    assert main(arguments) == 2  # it does not overwrite


def test_epochs_are_matched_by_channel_name(finished, epochs):
    decoders = pair(finished, "intra")
    expected = predict(decoders, finished.path / "data/eeg/sub-02/test.pt")[list(COLOURS)]
    found = predict(decoders, epochs.reorder_channels(epochs.ch_names[::-1]))[list(COLOURS)]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert len(predict(decoders, epochs, average=False)) == len(epochs)


def test_one_file_or_a_loaded_decoder_needs_no_list(finished, epochs):
    file = pair(finished, "intra")[1]
    for given in (file, load_decoder(file)):
        pd.testing.assert_frame_equal(predict(given, epochs), predict([file], epochs))


def test_mismatched_channels_and_rates_are_named(finished, epochs):
    decoders = pair(finished, "intra")
    with pytest.raises(InputError, match="POz"):
        predict(decoders, epochs.copy().drop_channels(["POz"]))
    with pytest.raises(InputError, match="100 Hz"):
        predict(decoders, epochs.resample(100))
    with pytest.raises(InputError, match="not a decoder"):
        predict([next(finished.path.glob("store/participants/*"))], epochs)


def test_a_local_checkpoint_is_known_by_its_content(copied, epochs):
    weights = copied.path / "rn50.safetensors"
    weights.symlink_to(download("timm/resnet50_clip.openai", ["open_clip_model.safetensors"], ""))
    stored = {work.of.source.view: work.of.table for work in copied.plan().groundwork.embeddings}
    encoder = f"encoders=[{{architecture: RN50, checkpoint: {weights}}}]"
    plan = copied.plan(encoder, "experiments=objects", "variants=image")
    for work in plan.groundwork.embeddings:  # the same weights, so the same embeddings
        shutil.copytree(stored[work.of.source.view].folder, work.of.table.folder)
    trial = plan.missing_trials[0]
    run_trial(trial, TrialData())

    moved = weights.rename(copied.path / "moved.safetensors")
    weights.write_bytes(b"other weights")
    arguments = ([trial.decoder.location], epochs, copied.image("test").parent)
    with pytest.raises(InputError, match="moved or changed"):
        predict(*arguments)
    assert set(predict(*arguments, checkpoints=[moved])["image_1"]) == {copied.image("test").name}
