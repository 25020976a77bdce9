import os
import shutil

import mne
import numpy as np
import pandas as pd
import pytest

from cube_ray.config import Dataset
from cube_ray.data.fif import usable_channels
from cube_ray.data.image_folder import ImageFolder
from cube_ray.data.layouts import find_recordings
from cube_ray.data.new_epochs import read_new_epochs
from cube_ray.data.prepare import prepare
from cube_ray.data.survey import survey
from cube_ray.files import filesystem
from tests.data.builders import (
    TEST,
    look,
    make_epochs,
    noise,
    read,
    refusal,
    touch,
    write_epochs,
    write_release,
)

IMAGES = [f"{concept}/{number}.jpg" for number in (1, 2) for concept in "abcd"] + [
    "e/3.jpg",
    "e/4.jpg",
]
SHOWN = IMAGES * 3 + IMAGES[:3]  # uneven repetitions
SPLIT = ["test" if image[0] == "e" else "Train" for image in SHOWN]
CHANNELS = ["O1", "Oz", "O2"]


def study(data=None, channels=CHANNELS, **options):
    data = 1e-5 * noise(len(SHOWN), len(channels), 50) if data is None else data
    options = {"image": SHOWN, "split": SPLIT} | options
    return make_epochs(data, channels, **{k: v for k, v in options.items() if v is not None})


@pytest.fixture
def root(tmp_path):
    touch(tmp_path / "images", IMAGES)
    return tmp_path


@pytest.mark.parametrize("fmt", ["single", "double"])
def test_split_files_with_a_pending_projector_read_as_in_mne(root, fmt):
    epochs = study(1e-5 * noise(len(SHOWN), 3, 2000))
    epochs.info["chs"][1]["cal"] = 0.25
    epochs.set_eeg_reference(projection=True, verbose="error")
    path = write_epochs(root, "sub-01-epo.fif", epochs, split_size="1.4MB", fmt=fmt)
    [participant] = look(root).participants
    assert len(participant.files) > 1
    signals = prepare(participant)
    stock = mne.read_epochs(path, verbose="error").get_data()
    means = np.array([stock[np.array(SHOWN) == image].mean(0) for image in IMAGES])
    expected = means / means[:8].std(axis=(0, 2), keepdims=True)
    assert (participant.train, participant.test) == (tuple(IMAGES[:8]), ("3.jpg", "4.jpg"))
    np.testing.assert_allclose(np.concatenate([signals.train, signals.test]), expected, atol=1e-5)

    shutil.copy(path, root / "first")
    path.unlink()
    assert "no file here continues in it" in refusal(look, root)
    shutil.copy(root / "first", path)
    path.with_name("sub-01-epo-1.fif").unlink()
    assert "sub-01-epo-1.fif is missing" in refusal(look, root)


@pytest.mark.parametrize("whiten", [False, True])
def test_units_and_test_trials_make_no_difference(root, whiten):
    data = noise(3, 3, seed=1) @ noise(len(SHOWN), 3, 50)
    write_epochs(root, "sub-01-epo.fif", study(data))
    plain = read(root, whiten=whiten)
    data *= np.array([1e-5, 1e-13, 1e-11])[:, None]
    data[np.array(SPLIT) == "test"] *= 7
    write_epochs(root, "sub-01-epo.fif", study(data, kinds=["eeg", "mag", "grad"]))
    physical = read(root, whiten=whiten)
    np.testing.assert_allclose(physical.train, plain.train, atol=1e-4)
    np.testing.assert_allclose(physical.test, 7 * plain.test, atol=1e-3)


def test_whitening_decorrelates_the_channels(root):
    data = np.array([[1, 0, 0], [1, 0.5, 0], [1, 0, 0.5]]) @ noise(len(SHOWN), 3, 1000)
    write_epochs(root, "sub-01-epo.fif", study(1e-5 * data))
    whitened = 1e-5 * read(root, whiten=True).spatial @ data
    np.testing.assert_allclose(np.cov(np.hstack(whitened)), np.eye(3), atol=0.05)


def test_participants_are_aligned_by_name_and_time(root):
    data = noise(len(SHOWN), 6, 50)
    write_epochs(root, "sub-01-epo.fif", study(data[:, :3, 10:]))
    names, kinds = ["EOG", "Status", "Pz", "O2", "OZ", "O1"], ["eog"] + ["eeg"] * 5
    write_epochs(root, "sub-02-epo.fif", study(data[:, ::-1], names, kinds=kinds, tmin=-0.1))
    cohort = look(root)
    assert (cohort.channels, cohort.times[0], len(cohort.times)) == (tuple(CHANNELS), 0, 40)
    assert "mark them bad: Pz." in cohort.notes[0]
    first, second = map(prepare, cohort.participants)
    np.testing.assert_array_equal(first.train, second.train)


def test_bad_channels_are_left_out_even_if_nan(root):
    epochs = study(noise(len(SHOWN), 3, 50) * [[1], [np.nan], [1]])
    epochs.info["bads"] = ["Oz"]
    write_epochs(root, "sub-01-epo.fif", epochs)
    assert read(root).input_channels == ("O1", "O2")


def test_whole_concepts_are_held_out_by_one_seed(root):
    for name, shown in (("sub-01", SHOWN), ("sub-02", SHOWN[::-1])):
        concepts = [image[0] for image in shown]
        write_epochs(root, f"{name}-epo.fif", study(image=shown, split=None, concept=concepts))
    galleries = set()
    for seed in range(4):
        first, second = look(root, split_seed=seed, test_share=0.4).participants
        assert first.test == second.test
        assert len(first.test) == 4
        assert not {image[0] for image in first.test} & {image[0] for image in first.train}
        galleries.add(first.test)
    assert len(galleries) > 1


def test_trials_without_an_image_are_dropped_and_counted(root):
    epochs = study(image=None, split=None, Stimulus=[None, *SHOWN[1:]])
    write_epochs(root, "sub-01-epo.fif", epochs)
    cohort = look(root, image_column="stimulus")
    assert "1 trials name no image" in cohort.notes[0]
    assert len(prepare(cohort.participants[0]).test) == 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"split": ["test"] * len(SHOWN)}, "and a test image for sub-02"),
        ({"split": None}, "in every file or in none"),
        ({"split": "validation"}, "`validation`"),
        ({"image": None}, "no column `image`; it has split"),
        ({"sfreq": 200}, "sub-02-epo.fif at 200 Hz"),
        ({"tmin": 2.0}, "No sample lies"),
        ({"channels": ["A", "B", "C"]}, "share only 0 of their 6"),
        ({"concept": list(map(str, range(len(SHOWN))))}, "two concepts"),
    ],
)
def test_participants_that_disagree_are_refused(root, other, message):
    write_epochs(root, "sub-01-epo.fif", study())
    write_epochs(root, "sub-02-epo.fif", study(**other))
    assert message in refusal(look, root)


def test_bad_values_and_cut_files_are_refused(root):
    write_epochs(root, "sub-01-epo.fif", study(noise(len(SHOWN), 3, 50) + 1000))
    assert "Baseline-correct" in refusal(read, root)
    path = write_epochs(root, "sub-01-epo.fif", study(np.full((len(SHOWN), 3, 50), np.inf)))
    assert "sub-01-epo.fif has NaN or infinite" in refusal(read, root)
    for size in (path.stat().st_size - 5000, 300, 0):
        os.truncate(path, size)
        assert "cut short" in refusal(look, root)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["sub-01/meg/sub-01_ses-1_epo.fif", "sub-01/meg/sub-01_ses-2_epo.fif"], ["sub-01"]),
        (
            ["anna_run1-epo.fif", "anna_run2-epo.fif", "bob-epo.fif", "._bob-epo.fif"],
            ["anna", "bob"],
        ),
        (["session1/anna-epo.fif", "session2/anna-epo.fif"], ["anna"]),
        (["train/anna/a-epo.fif", "test/anna/a-epo.fif", "test/bob/a-epo.fif"], ["anna", "bob"]),
        (["sub-01_1-epo.fif", "sub-01_2-epo.fif", "sub-10-epo-1.fif"], ["sub-01", "sub-10"]),
        (["anna/task-epo.fif", "bob/task-epo.fif"], ["anna", "bob"]),
        (["preprocessed_P2-epo.fif", "preprocessed_P2-epo-1.fif"], ["sub-02"]),
    ],
)
def test_files_are_grouped_by_participant(tmp_path, paths, names):
    touch(tmp_path, paths)
    assert list(find_recordings(str(tmp_path))[1]) == names


@pytest.mark.parametrize(
    "names",
    [("sub-ctrl-01", "sub-ctrl-02"), ("sub-P_1", "sub-P_2"), ("sub-1", "sub-01"), ("Al", "al")],
)
def test_people_are_not_merged_or_doubled_by_their_names(tmp_path, names):
    touch(tmp_path, [f"{name}_run-{run}-epo.fif" for run, name in enumerate(names)])
    assert "one participant or" in refusal(find_recordings, str(tmp_path))


@pytest.mark.parametrize("name", ["STI 001", "Trig", "Marker", "EVENTS", "Status"])
def test_a_trigger_line_typed_as_eeg_is_left_out(name):
    assert usable_channels(mne.create_info(["Oz", name, "T7"], 100, "eeg")) == ("Oz", "T7")


@pytest.mark.parametrize(
    "references",
    [["grey/cat/cat_1.jpg", "red/cat/cat_1.jpg"], ["cat_1.jpg", "a/cat_1.jpg", "b/cat_1.jpg"]],
)
def test_two_stimuli_never_become_one_image(tmp_path, references):
    touch(tmp_path, ["cat_1.jpg"])
    assert "both fit only" in refusal(ImageFolder(str(tmp_path)).resolve, references, "them")


def test_unclear_folders_are_refused(tmp_path):
    assert "no recordings" in refusal(find_recordings, str(tmp_path))
    touch(tmp_path, ["epochs/anna-epo.fif", "epochs/bob-epo.fif"])
    assert "one participant or several" in refusal(find_recordings, str(tmp_path))
    touch(tmp_path, ["sub-01/train.pt"])
    assert "more than one kind" in refusal(find_recordings, str(tmp_path))


def test_the_real_meg_trials_give_the_papers_sets(tmp_path, shared):
    table = pd.read_csv(shared / "data/things_meg/trials_p1_p2.csv.gz").query("participant == 1")
    shown = table.query("trial_type != 'catch'")
    numbers = dict(
        zip(shown["file_path"].map(os.path.basename), shown["things_image_nr"], strict=True)
    )
    touch(tmp_path / "images", numbers)
    data = np.tile(table["things_image_nr"].fillna(0).to_numpy()[:, None, None], (1, 1, 15))
    columns = {name: table[name].tolist() for name in ("trial_type", "things_category_nr")}
    paths = table["file_path"].tolist()
    epochs = make_epochs(data, ["MLC11"], "mag", 10, -0.1, image_path=paths, **columns)
    write_epochs(tmp_path, "preprocessed_P1-epo.fif", epochs)
    cohort = look(tmp_path, "things-meg", colours=str(shared / "data/colour_annotations"))
    [participant] = cohort.participants
    counts = np.bincount(np.array(participant.recipe["destinations"]) + 1)
    assert counts[1:].tolist() == [1] * 19_848 + [12] * 200
    assert "2,400 catch trials, and 2,400 training" in cohort.notes[0]
    assert np.isfinite(cohort.shares(participant.train)).all(axis=1).sum() == 14_975
    assert np.isnan(cohort.shares(participant.test)).all()
    signals = prepare(participant)
    assert signals.train.shape == (19_848, 1, 11)
    assert signals.train[:, 0, 0].tolist() == [numbers[image] for image in participant.train]
    assert signals.test[:, 0, 0].tolist() == [numbers[image] for image in participant.test]


@pytest.mark.parametrize("from_file", [False, True])
def test_new_epochs_get_the_preprocessing_of_the_old(root, from_file):
    data = 1e-5 * noise(len(SHOWN), 3, 50)
    write_epochs(root, "sub-01-epo.fif", study(data))
    cohort, signals = look(root, window=(0.1, 0.3)), read(root, window=(0.1, 0.3), whiten=True)

    def read_new(epochs, average=True):
        source = str(write_epochs(root, "new-epo.fif", epochs)) if from_file else epochs
        return read_new_epochs(
            source, signals.input_channels, cohort.times, 100, signals.spatial, average
        )

    new, images = read_new(study(data[:, ::-1], CHANNELS[::-1]))
    assert images == tuple(IMAGES)
    np.testing.assert_allclose(new, np.concatenate([signals.train, signals.test]), atol=1e-5)
    assert read_new(study(data), average=False)[1] == tuple(SHOWN)
    new, images = read_new(study(data, image=None, split=None))
    assert (len(new), images) == (len(SHOWN), None)
    assert "no usable channel Oz" in refusal(read_new, study(data, ["O1", "Pz", "O2"]))
    assert "200 Hz, not 100 Hz" in refusal(read_new, study(data, sfreq=200))
    assert "0.1 to 0.3 s" in refusal(read_new, study(data, tmin=0.2))
    assert "in the units" in refusal(read_new, study(data * 1e6))


def test_new_epochs_may_be_the_authors_test_file(tmp_path):
    write_release(tmp_path)
    cohort, path = look(tmp_path), str(tmp_path / "recordings/sub-01/test.pt")
    new, images = read_new_epochs(path, cohort.channels, cohort.times, 250, None, True)
    assert images == tuple(TEST)
    np.testing.assert_allclose(new, read(tmp_path).test, atol=1e-6)


def test_a_bucket_reads_as_a_folder_does(tmp_path, bucket):
    write_release(tmp_path / "release")
    touch(tmp_path / "epochs/images", IMAGES)
    write_epochs(tmp_path / "epochs", "sub-01-epo.fif", study())
    for path in tmp_path.glob("*/*/**/*.*"):
        filesystem(bucket).put_file(str(path), f"{bucket}/{path.relative_to(tmp_path)}")
    for kind in ("release", "epochs"):
        remote = Dataset(recordings=f"{bucket}/{kind}/recordings", images=f"{bucket}/{kind}/images")
        signals = prepare(survey("own", remote).participants[0])
        np.testing.assert_array_equal(signals.train, read(tmp_path / kind).train)


def test_a_guessed_grouping_is_shown(root):
    for name in "part1-epo.fif", "part2-epo.fif":
        write_epochs(root, name, study())
    assert "recordings (part1-epo.fif, part2-epo.fif)" in look(root).notes[0]


def test_a_list_in_the_image_column_is_refused(root):
    write_epochs(root, "sub-01-epo.fif", study(image=[[image, image] for image in SHOWN]))
    assert "lacks" in refusal(look, root)
