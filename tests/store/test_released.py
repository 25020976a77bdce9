"""What an earlier release stored is used as it is."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from cube_ray.config import load_study
from cube_ray.data.simulation import simulate_recordings
from cube_ray.data.stimuli import draw_stimuli
from cube_ray.pipeline.plan import make_plan
from cube_ray.pipeline.predict import predict
from cube_ray.pipeline.run import report_study
from tests.docs.pages import PROJECT

RELEASES = {"0.1.0": "ef2e892"}
STUDY = """\
datasets:
  simulated: {recordings: data/eeg, images: data/images, colours: data/colour_annotations}
encoders: [RN50]
experiments: [objects]
variants: [colour, joined]
segmentation: {model: vit_b, points_per_side: 2, input_size: 64}
training: {epochs: 2}
"""


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_released_store_gives_the_same_report_and_predictions(release, tmp_path):
    archive = ["git", "archive", f"--output={tmp_path}/old.zip", RELEASES[release], "cube_ray"]
    if subprocess.run(archive, cwd=PROJECT, capture_output=True).returncode:
        pytest.skip("this checkout lacks that commit")
    shutil.unpack_archive(tmp_path / "old.zip", tmp_path / "old")
    draw_stimuli(f"{tmp_path}/data", 8, 4)
    simulate_recordings(f"{tmp_path}/data/images", f"{tmp_path}/data/eeg", 1, sfreq=50, channels=4)
    (config := tmp_path / "study.yaml").write_text(STUDY)
    old = os.environ | {"PYTHONPATH": str(tmp_path / "old"), "RAY_ADDRESS": "local"}
    command = [sys.executable, "-m", "cube_ray", "run", config]
    subprocess.run(command, cwd=tmp_path / "old", env=old, check=True)
    report = tmp_path / "store/reports/study"
    before = pd.read_parquet(report / "results.parquet")
    assert "checkpoint_seconds" not in (report / "study.yaml").read_text()  # so the old code ran

    plan = make_plan(load_study(report / "study.yaml"))
    assert plan.is_done
    pd.testing.assert_frame_equal(report_study(load_study(config)), before)
    for trial in plan.trials.values():
        new = (tmp_path / "data/eeg/sub-01/test.pt", tmp_path / "data/images/test_images")
        table, stored = predict([trial.decoder.location], *new), trial.predictions.read()[0]
        np.testing.assert_allclose(table["similarity_1"], stored["similarity"].max(1), atol=1e-4)
