"""One small study is run once, by the real command. Tests look at it, or vary a copy of it."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from cube_ray.config import Encoder, Segmentation, load_study
from cube_ray.data.simulation import simulate_recordings
from cube_ray.data.stimuli import draw_stimuli
from cube_ray.pipeline.plan import make_plan
from cube_ray.vision.clip_weights import load_clip
from cube_ray.vision.sam.weights import find_checkpoint

STUDY = """\
name: small
datasets:
  simulated: {recordings: data/eeg, images: data/images, colours: data/colour_annotations}
encoders: [RN50]
variants: [image, grey, colour, image2, joined]
segmentation: {model: vit_b, points_per_side: 4, input_size: 128, stability_threshold: 0.7}
training: {epochs: 12, learning_rate: 1e-3, batch_size: 32}
time: {early_stride: 20}
"""
TRAIN, TEST = 48, 16


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def config(self):
        return self.path / "study.yaml"

    def plan(self, *overrides):
        return make_plan(load_study(self.config, overrides))

    def results(self):
        return pd.read_csv(self.path / "store/reports/small/results.csv")

    def image(self, split):
        return sorted(self.path.glob(f"data/images/{split}*/**/*.jpg"))[0]


def cube_ray(*arguments, before=(), **variables):
    """The command, with none of the settings that might be keeping Ray quiet around the tests."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    environment |= {"RAY_ADDRESS": "local", "HF_HUB_OFFLINE": "1"} | variables
    command = [*before, sys.executable, "-m", "cube_ray", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="session", autouse=True)
def _weights():
    find_checkpoint(Segmentation(model="vit_b"))
    load_clip(Encoder(name="RN50", architecture="RN50", weights="openai"))


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    from huggingface_hub.constants import HF_HOME

    path = tmp_path_factory.mktemp("study")
    draw_stimuli(str(path / "data"), TRAIN, TEST)
    size = {"sfreq": 50, "duration": 0.2, "channels": 17, "onset": 0.1, "snr": 3}
    simulate_recordings(str(path / "data/images"), str(path / "data/eeg"), 3, **size)
    (path / "study.yaml").write_text(STUDY)
    (path / "home").mkdir()
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    trace = ["strace", "-f", "--seccomp-bpf", "-e", calls, "-s0", "-o", path / "network.trace"]
    before = trace if shutil.which("strace") else []
    run = cube_ray("run", path / "study.yaml", before=before, HOME=path / "home", HF_HOME=HF_HOME)
    assert run.returncode == 0, run.stdout + run.stderr
    (path / "output.txt").write_text(run.stdout + run.stderr)
    return Folder(path)


@pytest.fixture
def copied(finished, tmp_path):
    """The finished study, with its data and its store, somewhere else."""
    shutil.copytree(
        finished.path, tmp_path / "moved", ignore=shutil.ignore_patterns("logs", "home")
    )
    yield Folder(tmp_path / "moved")
    shutil.rmtree(tmp_path / "moved")
