from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cube_ray.config import load_study
from cube_ray.config.study import TimeCourse
from cube_ray.pipeline.grid import expand, omissions
from cube_ray.pipeline.windows import in_seconds, time_windows

CONFIGS = Path(__file__).parents[2] / "configs"


def cohort(participants=10, sfreq=250, first=0, samples=250, labelled=("train", "test")):
    people = [
        SimpleNamespace(name=f"sub-{n}", train=["train"], test=["test"])
        for n in range(participants)
    ]
    times = tuple((first + np.arange(samples)) / sfreq)
    return SimpleNamespace(participants=people, sfreq=sfreq, times=times, colours=set(labelled))


def test_the_papers_pairings_share_their_decoders():
    rows = expand(load_study(CONFIGS / "paper.yaml", ["experiments=objects"]), "eeg", cohort())
    assert Counter(row.variant for row in rows) == {
        "image": 140,
        "image2": 140,
        "grey": 980,
        "colour": 980,
    }
    assert len({cell for cells in rows.values() for cell in cells}) == 10 * 2 * 7 * 4


def test_joined_runs_the_same_encoder_and_headline_pairs():
    rows = expand(load_study(CONFIGS / "released.yaml"), "eeg", cohort(1))
    pairs = [(row.encoder, row.colour_encoder) for row in rows if row.variant == "joined"]
    assert [pair for pair in pairs if pair[0] != pair[1]] == [("RN50", "coca_ViT-L-14")]
    assert len(pairs) == 8


def test_the_papers_windows():
    windows = [in_seconds(cohort(), each) for each in time_windows(TimeCourse(), cohort())]
    early = [(0, 0.004 * n) for n in range(1, 25)]
    np.testing.assert_allclose(windows, early + [(n / 10, (n + 1) / 10) for n in range(10)])


@given(st.sampled_from([100, 128, 200, 250, 512, 1000]), st.integers(-60, 60), st.integers(1, 600))
def test_windows_start_at_the_stimulus_or_later_and_are_at_most_as_wide_as_asked(
    sfreq, first, samples
):
    people = cohort(1, sfreq, first, samples)
    for start, stop in time_windows(TimeCourse(), people):
        assert 0 <= start < stop <= samples
        assert people.times[start] >= 0
        assert people.times[stop - 1] - people.times[start] < 0.1


@pytest.mark.parametrize(
    ("people", "left_out"), [(cohort(1), "inter"), (cohort(labelled=["train"]), "colour")]
)
def test_what_a_data_set_cannot_give_is_left_out_and_said(people, left_out):
    study = load_study(CONFIGS / "paper.yaml")
    assert not [
        row for row in expand(study, "eeg", people) if left_out in (row.protocol, row.experiment)
    ]
    assert [note.split()[0] for note in omissions(study, people)] == [f"`{left_out}`"]
