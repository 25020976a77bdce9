"""Choices are made on held-out training concepts, fold by fold."""

import numpy as np
import pandas as pd
import pytest

from cube_ray.cli import main
from cube_ray.config import load_study
from cube_ray.decoding.training import Trainer
from cube_ray.errors import InputError, WorkFailed
from cube_ray.pipeline import search
from cube_ray.pipeline.candidate_runner import run_candidate
from cube_ray.pipeline.fold_search import FoldSearch
from cube_ray.pipeline.materials import hold_out
from cube_ray.pipeline.plan import make_plan, plan_folds
from cube_ray.pipeline.trial_data import TrialData
from tests.pipeline.conftest import cube_ray

RATES = "{training.learning_rate: {low: 1e-7, high: 1e-2, log: true}}"
SEARCH = f"search={{space: {RATES}, trials: 8, round_size: 2}}"


@pytest.fixture
def trained(tiny, monkeypatch):
    """Candidates run in this process. Lists those that did."""
    keys = []

    def run_round(candidates, ahead, *_):
        tiny.lay_groundwork([*(trial for each in candidates for trial in each.trials), *ahead])
        for candidate in candidates:
            run_candidate(candidate, TrialData())
            keys.append(candidate.curve.key)
        return {}

    monkeypatch.setattr(search, "_run_round", run_round)
    return keys


def candidates(tiny, *overrides):
    search.tune_study(tiny.study(*overrides))
    return pd.read_csv(tiny.path / "store/searches/tiny/candidates.csv")


def test_held_out_concepts_are_whole_and_the_same_for_everyone(tiny):
    plan = tiny.plan()
    (material,), people = plan.materials, ("sub-01", "sub-02")
    held_out = hold_out(material, people, plan.study.validation).samples
    names = np.array([material.images[place].name for place in material.training_images(people)])
    held, rest = ({name.rpartition("_")[0] for name in names[m]} for m in (held_out, ~held_out))
    assert len(held) == int(0.3 * len(held | rest))
    assert not held & rest


def test_a_search_stops_bad_candidates_and_resumes_to_the_same_end(tiny, trained):
    first = candidates(tiny, SEARCH)
    assert (first.groupby("participant").size() == 8).all()
    assert (first.query("ending == 'stopped'")["epochs_run"] < 8).any()
    chosen = first[first["chosen"]].set_index("participant")
    assert chosen["validation_score"].equals(first.groupby("participant")["validation_score"].max())
    assert (chosen["training.learning_rate"] > 1e-5).all()

    lost = sorted(tiny.path.glob("store/validations/*candidate[567]*"))
    for file in lost:
        file.unlink()
    trained.clear()
    pd.testing.assert_frame_equal(candidates(tiny, SEARCH), first)
    assert len(trained) == len(lost) == 6


def test_test_data_and_the_participant_left_out_have_no_say(tiny, trained):
    overrides = [
        "search={space: {training.learning_rate: [1e-4, 1e-3]}}",
        "protocols=[intra, inter]",
    ]
    before = candidates(tiny, *overrides)
    for recording in ("sub-01/test.pt", "sub-02/test.pt", "sub-01/train.pt"):
        tiny.replace_with_noise(recording)
    after = candidates(tiny, *overrides)
    trains_on_noise = (before["protocol"] == "intra") == (before["participant"] == "sub-01")
    pd.testing.assert_frame_equal(after[~trains_on_noise], before[~trains_on_noise])
    had_learnt = trains_on_noise & before["chosen"]
    assert (after["validation_score"] < before["validation_score"])[had_learnt].tolist() == [
        True
    ] * 2


def test_held_out_samples_are_not_trained_on(tiny, trained):
    """Noise can be learnt by heart, but only where it was seen."""
    tiny.replace_with_noise("sub-01/train.pt")
    overrides = ["search={choose_epoch: false}", "training.epochs=60", "validation.share=0.5"]
    (score,) = candidates(tiny, *overrides, "datasets.simulated.participants=sub-01")[
        "validation_score"
    ]
    assert score < 0.25  # by chance 0.13 among 32 images


def test_a_diverged_candidate_is_never_chosen(tiny, trained):
    table = candidates(tiny, "search={space: {training.learning_rate: [1e30, 1e-3]}}")
    assert (
        table[["ending", "chosen"]].values.tolist() == [["diverged", False], ["finished", True]] * 2
    )


def test_a_failing_candidate_does_not_stop_the_others(tiny, trained, monkeypatch):
    run_round = search._run_round

    def fail_the_first(candidates, *rest):
        return run_round(candidates[1:], *rest) | {candidates[0].curve.key: "out of memory"}

    monkeypatch.setattr(search, "_run_round", fail_the_first)
    with pytest.raises(WorkFailed, match="1 candidates failed: out of memory"):
        candidates(tiny, "search={space: {training.learning_rate: [1e-3, 1e-4]}}")
    table = pd.read_csv(tiny.path / "store/searches/tiny/candidates.csv")
    assert table["ending"].tolist() == ["failed", *3 * ["finished"]]
    assert table["chosen"].tolist()[:2] == [False, True]
    assert make_plan(load_study(tiny.path / "store/searches/tiny/tuned.yaml")).trials


def test_a_broken_candidate_goes_on_from_its_checkpoint(tiny, monkeypatch):
    study = tiny.study("search={}", "variants=[colour]", "checkpoint_seconds=0")
    planner, (fold, _) = plan_folds(study)
    (candidate,) = FoldSearch(fold, planner).propose()
    run_candidate(candidate, TrialData())
    unbroken = candidate.curve.read()
    with pytest.raises(ZeroDivisionError):
        run_candidate(candidate, TrialData(), lambda epoch, _: 1 / (epoch - 5))
    steps, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *arguments: steps.append(step(*arguments)))
    run_candidate(candidate, TrialData())
    np.testing.assert_equal(candidate.curve.read(), unbroken)
    assert len(steps) == 3 * 2 * 2  # epochs, decoders and batches
    assert not candidate.checkpoint.exists()


def test_the_written_config_gives_each_fold_its_choice_on_the_same_data_alone(tiny, trained):
    middle = "{target: {kind: patch_mean, layer: 1}, search: {space: {target.layer: [1, 2, 3]}}}"
    assert main(["tune", str(tiny.config), f"--set=axes.recipe={{CUBE: , middle: {middle}}}"]) == 0
    table = pd.read_csv(tiny.path / "store/searches/tiny/candidates.csv")
    assert table["target.layer"].tolist() == [1, 2, 3] * 2
    chosen = table[table["chosen"]].set_index("participant")[["target.layer", "training.epochs"]]

    tuned = tiny.path / "study.tuned.yaml"
    for cell, trial in make_plan(load_study(tuned)).trials.items():
        is_searched = cell.arm == (("recipe", "middle"),)
        expected = chosen.loc[cell.participant].tolist() if is_searched else [None, 8]
        assert [trial.recipe.target.layer, trial.recipe.training.epochs] == expected
    with pytest.raises(InputError, match="nothing for simulated inter"):
        make_plan(load_study(tuned, ["protocols=[intra, inter]"]))
    with pytest.raises(InputError, match="or settings"):
        make_plan(load_study(tuned, ["training.epochs=3"]))
    untuned = f"axes.recipe={{middle: {middle}, added: {middle}}}"
    with pytest.raises(InputError, match=r"nothing for .* recipe = added"):
        make_plan(load_study(tuned, [untuned]))
    image = next(tiny.path.glob("data/images/training_images/*/*.jpg"))
    image.write_bytes(image.read_bytes() + b"\0")
    with pytest.raises(InputError, match="other recordings, training images or settings"):
        make_plan(load_study(tuned))
    assert main(["tune", str(tiny.config), f"--out={tiny.config}"]) == 2


@pytest.mark.slow
def test_tune_and_run_on_ray_with_ones_own_network_and_a_team(tiny):
    recipes = {
        "alone": "{}",
        "team": "{training.workers: 2}",
        "own": "{decoder.kind: 'lab_network:Net', "
        "search: {space: {decoder.options.hidden: [1, 48]}}}",
    }
    axis = ", ".join(f"{name}: {changes}" for name, changes in recipes.items())
    overrides = [
        f"axes.recipe={{{axis}}}",
        "training.dropout=0",
        "datasets.simulated.participants=sub-01",
    ]

    run = cube_ray("tune", tiny.config, "--run", *(f"--set={each}" for each in overrides))

    assert run.returncode == 0, run.stdout + run.stderr
    results = pd.read_csv(tiny.path / "store/reports/tiny-tuned/results.csv")
    assert results["recipe"].tolist() == list(recipes)
    alone, team, own = make_plan(load_study(tiny.path / "study.tuned.yaml")).trials.values()
    assert own.recipe.network.options == {"hidden": 48}
    assert team.decoder.key != alone.decoder.key
    losses = [trial.decoder.read()[1]["losses"] for trial in (team, alone)]
    np.testing.assert_allclose(*losses, rtol=1e-4)
