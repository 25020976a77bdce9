from dataclasses import replace

import numpy as np
import pytest

from cube_ray.analysis.curves import NO_ONSET, onset
from cube_ray.analysis.statistics import permutation_p
from cube_ray.analysis.trials import score_predictions
from tests.analysis import grids
from tests.analysis.grids import fail, make_grid, read_table, report_on

pytestmark = pytest.mark.usefixtures("without_figures")


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        ("..***", 2),
        ("**.***", 3),
        ("**.**", NO_ONSET),
        ("**", NO_ONSET),
        ("?.***?", 2),
        (".?***", np.nan),
        ("..**?", np.nan),
    ],
)
def test_an_onset_is_the_first_of_three_in_a_row(windows, expected):
    p = np.array([{"*": 0.009, ".": 0.01, "?": np.nan}[each] for each in windows])
    assert onset(p, np.arange(len(p))) == pytest.approx(expected, nan_ok=True)


def test_planted_onsets_are_recovered():
    grid = make_grid(8, 60, windows=grids.time_windows(0.01), experiments=["time"])
    report = report_on(*grid)
    onsets = read_table(report, "onsets-toy").set_index("curve")
    assert onsets["onset"].to_dict() == pytest.approx(grids.ONSETS, abs=0.003)
    assert (onsets["with_onset"] == 8).all()
    windows = read_table(report, "time-toy")
    first = windows[windows["significant_corrected"]].groupby("curve")["window_end"].min()
    assert first.to_dict() == grids.ONSETS


def null_grid(participants, windows, **settings):
    study, predictions, facts = make_grid(
        participants, 40, windows=windows, experiments=["time"], **settings
    )
    noise = [grids.predict(each.condition, each.images, facts["toy"], 0) for each in predictions]
    return study, noise, facts


def test_noise_gives_nominal_rates_within_participants():
    _, noise, facts = null_grid(80, grids.time_windows())
    trials = score_predictions(noise, facts, ())
    rates = {
        score: np.mean([permutation_p(t.scores[score], t.shuffled[score]) < 0.05 for t in trials])
        for score in ("colour_f", "top1")
    }
    assert 0.03 < rates["colour_f"] < 0.07
    assert 0.005 < rates["top1"] < 0.06  # hits are whole numbers, which makes the test cautious


def test_noise_has_no_onset_and_a_flat_curve():
    report = report_on(*null_grid(8, grids.time_windows()))
    windows = read_table(report, "time-toy")
    assert not windows["significant_corrected"].any()
    assert abs(windows["scaled"].mean()) < 0.01
    assert (read_table(report, "onsets-toy")["with_onset"] == 0).all()


def test_a_fixed_answer_is_never_significant_however_well_it_scores():
    study, predictions, facts = make_grid(8, experiments=["time"])
    fixed = [replace(each, colours=np.full_like(each.colours, 0.9)) for each in predictions]
    windows = read_table(report_on(study, fixed, facts), "time-toy").query("curve == 'colour'")
    assert (windows["score"] > 0.3).all()
    assert not windows[["significant", "significant_corrected"]].any(axis=None)


def test_repeating_a_seed_adds_no_evidence():
    study, predictions, facts = make_grid(3, experiments=["time"])
    again = [replace(each, condition=replace(each.condition, seed=1)) for each in predictions]
    once, twice = report_on(study, predictions, facts), report_on(study, predictions + again, facts)
    for name in "tables/time-toy.csv", "tables/onsets_participants-toy.csv":
        assert once.files[name] == twice.files[name]


def test_curves_are_scaled_from_own_chance_to_the_ceiling():
    report = report_on(*make_grid(1, facts={"colour_ceiling": 0.8}, experiments=["time"]))
    windows, results = read_table(report, "time-toy").groupby("curve")["scaled"], report.results
    for curve, score, ceiling in ("colour", "colour_f", 0.8), ("objects", "top1", 1):
        chance = results[f"{score}_chance"]
        expected = (results[score] - chance) / (ceiling - chance)
        assert list(windows.get_group(curve)) == pytest.approx(list(expected))


def test_a_missing_window_at_the_onset_leaves_the_mean_onset_empty():
    study, predictions, facts = make_grid(3, experiments=["time"])
    gap = fail(predictions, participant="sub-02", window=(0.0, 0.04))
    onsets = read_table(report_on(study, gap, facts), "onsets-toy").set_index("curve")
    assert onsets["onset"].isna().all()
    assert (onsets["undecided"] == 1).all()


@pytest.mark.parametrize(
    ("images", "windows", "reason"),
    [(4, 5, "4 test images cannot give p"), (40, 2, "fewer than three windows")],
)
def test_an_onset_that_could_not_be_found_is_not_called_absent(images, windows, reason):
    grid = make_grid(3, images, windows=grids.time_windows()[:windows], experiments=["time"])
    page = report_on(*grid).files["report.html"].decode()
    assert reason in page
    assert "found in no participant" not in page


def test_intervals_of_scores_stay_within_0_to_1():
    windows = read_table(report_on(*make_grid(2, 8, experiments=["time"])), "time-toy")
    assert windows["score_low"].min() >= 0
    assert windows["score_high"].max() <= 1
