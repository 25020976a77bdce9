import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from cube_ray.data.things import EEG_CHANNELS, PAPER_CHANNELS, in_event_order
from tests.data.builders import (
    ODD_TIMES,
    TEST,
    TRAIN,
    look,
    make_epochs,
    noise,
    read,
    refusal,
    save,
    things_images,
    write_epochs,
    write_release,
)


def pulses(images, channels, times):
    """At 100 ms on Oz, as high as the image's place in event order; `stim` holds that too."""
    data = np.zeros((len(images), 2, len(channels), len(times)))
    heights = np.arange(1, len(images) + 1)[:, None]
    data[:, :, channels.index("Oz"), np.abs(times - 0.1).argmin()] = heights
    if "stim" in channels:
        data[:, :, channels.index("stim"), 20] = heights
    return data


def write_kind(root, kind):
    at_100_hz, at_250_hz = np.arange(-20, 80) / 100, ODD_TIMES[50:]
    for split, images in (("train", TRAIN), ("test", TEST)):
        channels = {"official17": PAPER_CHANNELS, "official63": (*EEG_CHANNELS[::-1], "stim")}
        channels = list(channels.get(kind, EEG_CHANNELS))
        times = at_100_hz if kind.startswith("official") else at_250_hz
        data = pulses(images, channels, times)
        fields = {"ch_names": channels, "times": times if times is at_100_hz else ODD_TIMES}
        if kind == "ubp":
            paths = [f"{split}_images/00001_{each.rpartition('_')[0]}/{each}" for each in images]
            fields |= {"eeg": data.astype("f2"), "img": np.array([paths, paths]).T}
            save(root / f"recordings/sub-01/{split}.pt", fields)
        elif kind == "epochs":
            labels = {"image": np.repeat(images, 2), "split": split}
            epochs = make_epochs(data.reshape(-1, 63, 250), channels, sfreq=250, **labels)
            write_epochs(root, f"sub-01_{split}-epo.fif", epochs)
        else:
            folder = "sub-01__63_channels" if kind == "official63" else "sub-01"
            name = f"preprocessed_eeg_{split.replace('train', 'training')}.npy"
            fields["preprocessed_eeg_data"] = data
            save(root / "recordings" / folder / name, fields, "bare" if kind == "nice" else "npy")
    things_images(root)


@pytest.mark.parametrize("kind", ["ubp", "nice", "official17", "official63", "epochs"])
def test_a_pulse_at_100_ms_lands_at_100_ms_with_its_image(tmp_path, kind):
    write_kind(tmp_path, kind)
    cohort, signals = look(tmp_path, "things-eeg2"), read(tmp_path, "things-eeg2")
    [participant] = cohort.participants
    assert (participant.name, participant.train, participant.test) == (
        "sub-01",
        (*TRAIN,),
        (*TEST,),
    )
    assert cohort.channels == PAPER_CHANNELS
    expected = np.zeros((4, 17, 80 if kind.startswith("official") else 250), np.float32)
    expected[:, cohort.channels.index("Oz"), cohort.times.index(0.1)] = [1, 2, 3, 4]
    expected *= 1 if signals.spatial is None else signals.spatial.max()
    np.testing.assert_allclose(signals.train, expected, rtol=1e-6, strict=True)
    np.testing.assert_allclose(signals.test, expected[:2], rtol=1e-6)
    assert (signals.spatial is None) == (kind != "epochs")
    assert any("0 to 0.79 s" in note for note in cohort.notes) == kind.startswith("official")
    assert not cohort.as_published


def test_stim_never_reaches_a_decoder(tmp_path):
    write_kind(tmp_path, "official63")
    assert set(look(tmp_path).channels) == set(EEG_CHANNELS)
    assert "holds the answer" in refusal(look, tmp_path, channels=["Oz", "stim"])


def test_unnamed_rows_must_match_the_images_in_number(tmp_path):
    write_kind(tmp_path, "nice")
    (tmp_path / "images/training_images" / TRAIN[0]).unlink()
    assert "has 4 rows, but" in refusal(look, tmp_path)


def test_the_image_metadata_orders_a_folder_without_splits(tmp_path):
    write_kind(tmp_path, "nice")
    (tmp_path / "images/training_images").rename(tmp_path / "images/a")
    assert "image_metadata.npy" in refusal(look, tmp_path)
    listed = {"train_img_files": TRAIN, "test_img_files": TEST}
    save(tmp_path / "images/image_metadata.npy", listed, "npy")
    assert look(tmp_path).participants[0].train == tuple(TRAIN)


def test_selection_and_averaging_match_numpy(tmp_path):
    train, test = write_release(tmp_path)
    signals = read(tmp_path, channels=["o2", "O1"], window=(0.1, 0.2))
    for ours, stored in ((signals.train, train), (signals.test, test)):
        np.testing.assert_allclose(ours, stored.astype(float).mean(1)[:, [2, 0], 25:51], atol=1e-6)


def test_rows_follow_their_names_and_the_recipe_says_so(tmp_path):
    train, _ = write_release(tmp_path)
    before = look(tmp_path).participants[0].recipe
    write_release(tmp_path, train={"img": TRAIN[::-1]})
    np.testing.assert_allclose(read(tmp_path).train, train.astype(float).mean(1)[::-1], atol=1e-6)
    assert look(tmp_path).participants[0].recipe != before


def test_the_recipe_is_json_and_survives_a_move(tmp_path):
    write_release(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    recipes = [json.dumps(look(tmp_path / each).participants[0].recipe) for each in "ab"]
    assert recipes[0] == recipes[1]


def test_ubps_meg_files_are_a_second_at_200_hz(tmp_path):
    things_images(tmp_path)
    for split, images in (("train", TRAIN), ("test", TEST)):
        fields = {"eeg": noise(len(images), 1, 271, 201).astype("f2"), "img": images}
        save(tmp_path / f"recordings/sub-01/{split}.pt", fields)
    cohort = look(tmp_path, "things-meg")
    assert (cohort.sfreq, cohort.times[0], cohort.times[-1], cohort.notes) == (200, 0, 1, ())
    np.testing.assert_array_equal(read(tmp_path, "things-meg").test, fields["eeg"][:, 0])


def test_an_unwhitened_release_is_brought_out_of_volts(tmp_path):
    write_release(tmp_path, train={"eeg": 1e-5 * noise(4, 4, 3, 250)})
    assert read(tmp_path).train.std() == pytest.approx(1, abs=0.01)


def test_cubes_misnamed_rows_are_corrected_on_the_real_names(tmp_path, shared):
    index = pd.read_csv(shared / "data/things_eeg2/image_index.csv")
    names = {split: rows["file"].tolist() for split, rows in index.groupby("split")}
    things_images(tmp_path, names["train"], names["test"])
    for split, images in names.items():
        assert in_event_order(images[::-1]) == images
        codes = np.arange(len(images), dtype="f4").reshape(-1, 1, 1, 1).repeat(2, axis=3)
        fields = {"eeg": codes, "img": sorted(images), "ch_names": ["Oz"], "times": [0, 0.004]}
        save(tmp_path / f"recordings/sub-01/{split}.pt", fields)
    cohort = look(tmp_path, colours=str(shared / "data/colour_annotations"))
    assert list(cohort.participants[0].train) == names["train"]
    assert "20 rows of train.pt" in cohort.notes[0]
    np.testing.assert_array_equal(read(tmp_path).train[:, 0, 0], np.arange(16540))
    real = np.load(shared / "data/colour_annotations/train.npy", allow_pickle=True).item()
    np.testing.assert_array_equal(cohort.shares(names["train"]), [real[n] for n in names["train"]])


def test_all_problems_are_listed_at_once(tmp_path):
    for participant in ("sub-01", "sub-02", "sub-03"):
        write_release(tmp_path, participant)
    (tmp_path / "recordings/sub-02/test.pt").unlink()
    (tmp_path / "recordings/sub-03/train.pt").write_bytes(b"PK")
    (tmp_path / "images/test_images" / TEST[0]).unlink()
    message = refusal(look, tmp_path, channels=["Ozz"], window=(0, 500), colours="nowhere")
    for culprit in ("sub-02", "sub-03/train.pt", TEST[0], "mean `Oz`", "`window`", "nowhere"):
        assert culprit in message


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": {"eeg": np.full((4, 4, 3, 250), np.nan)}}, "train.pt has NaN"),
        ({"train": {"eeg": np.zeros((4, 4, 3, 250))}}, "are flat"),
        ({"train": {"eeg": np.zeros((4, 3, 250))}}, "`eeg` should be"),
        ({"train": {"img": TRAIN[:3]}}, "one image for each"),
        ({"train": {"times": np.arange(280) / 250}}, "280 `times`"),
        ({"train": {"times": np.arange(250) * 4.0}}, "in seconds"),
        ({"train": {"times": np.arange(250) / 100}}, "at 100 Hz, but"),
        ({"test": {"img": [TRAIN[0], TEST[0]]}}, f"{TRAIN[0]} is a training image"),
    ],
)
def test_bad_files_are_refused(tmp_path, changes, message):
    write_release(tmp_path, **changes)
    assert message in refusal(read, tmp_path)


def test_participants_are_chosen_by_name(tmp_path):
    write_release(tmp_path, "sub-01")
    write_release(tmp_path, "sub-02")
    assert [each.name for each in look(tmp_path, participants="sub-02").participants] == ["sub-02"]
    assert "did you mean `sub-02`" in refusal(look, tmp_path, participants="sub02")
    write_release(tmp_path, "older/sub-02")
    assert "two versions" in refusal(look, tmp_path)


def test_a_survey_imports_no_heavy_library(tmp_path):
    write_release(tmp_path)
    script = (
        "import sys; from cube_ray.config import Dataset; from cube_ray.data.survey import survey;"
        "survey('own', Dataset(recordings=sys.argv[1], images=sys.argv[1]));"
        "assert not {'torch', 'mne', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
