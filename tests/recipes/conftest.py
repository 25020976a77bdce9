"""A study with a tiny encoder, whose stages run here as a worker runs them, without Ray."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from cube_ray.config import load_study
from cube_ray.data.simulation import simulate_recordings
from cube_ray.data.stimuli import draw_stimuli
from cube_ray.pipeline.groundwork import groundwork_for
from cube_ray.pipeline.participants import store_participant
from cube_ray.pipeline.plan import make_plan
from cube_ray.pipeline.sources import Request
from cube_ray.pipeline.trial_data import TrialData
from cube_ray.pipeline.trial_runner import run_trial
from cube_ray.pipeline.writers import write_embeddings, write_segments
from cube_ray.store.layout import Store
from cube_ray.store.node_cache import drop_vectors
from cube_ray.store.tables import by_digest
from cube_ray.vision.encoders import ImageEncoder
from cube_ray.vision.sam.segmenter import Segmenter
from tests.tiny_models import tiny_encoder

TRAIN, TEST = 64, 12
OWN_NETWORK = '''
from torch import nn

class Net(nn.Sequential):
    """With the arguments of braindecode's models, in their order."""

    def __init__(self, n_outputs=None, n_chans=None, n_times=None, sfreq=None, hidden=4):
        assert sfreq == 50
        inputs = nn.Linear(n_chans * n_times, hidden)
        super().__init__(nn.Flatten(), inputs, nn.BatchNorm1d(hidden), nn.Linear(hidden, n_outputs))
'''
STUDY = {
    "name": "tiny",
    "datasets": {
        "simulated": {
            "recordings": "data/eeg",
            "images": "data/images",
            "colours": "data/colour_annotations",
        }
    },
    "encoders": [{"architecture": "tiny.json", "checkpoint": "tiny.safetensors"}],
    "experiments": ["objects"],
    "protocols": ["intra"],
    "variants": ["image"],
    "segmentation": {
        "model": "vit_b",
        "input_size": 64,
        "points_per_side": 2,
        "iou_threshold": 0,
        "stability_threshold": 0,
    },
    "training": {"epochs": 8, "learning_rate": 1e-3, "batch_size": 32, "precision": "float32"},
    "validation": {"share": 0.3},
}


@dataclass(frozen=True)
class Tiny:
    path: Path

    @property
    def config(self):
        return self.path / "study.yaml"

    def study(self, *overrides):
        return load_study(self.config, overrides)

    def plan(self, *overrides):
        return make_plan(self.study(*overrides))

    def lay_groundwork(self, trials):
        groundwork = groundwork_for(trials, Store(str(self.path / "store")))
        for member in groundwork.missing_members:
            store_participant(member)
        labels = {}
        for work in groundwork.segments:
            if work.missing:
                write_segments(Segmenter.load(work.of.settings), work.of.table, False, work.missing)
            labels = by_digest(work.of.table.index())
        if missing := [work for work in groundwork.embeddings if work.missing]:
            tables = {work.of.source: work.of.table for work in missing}
            models = {each: ImageEncoder.load(each) for each in {s.encoder for s in tables}}
            images = missing[0].missing
            requests = [Request(each, tuple(tables), labels.get(each.digest)) for each in images]
            write_embeddings(models, tables, "mean", requests)

    def train(self, *overrides, participant="sub-01"):
        plan, data = self.plan(*overrides), TrialData()
        trials = [t for t in plan.trials.values() if t.cell.participant == participant]
        self.lay_groundwork(trials)
        for trial in trials:
            run_trial(trial, data)
        return trials

    def replace_with_noise(self, recording):
        file = self.path / "data/eeg" / recording
        content = torch.load(file, weights_only=False)
        noise = np.random.default_rng(0).normal(size=content["eeg"].shape).astype(np.float16)
        torch.save(content | {"eeg": noise}, file, pickle_protocol=5)


@pytest.fixture(scope="session")
def _original(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny")
    draw_stimuli(str(path / "data"), TRAIN, TEST)
    size = {"sfreq": 50, "duration": 0.2, "channels": 17, "onset": 0.04, "snr": 3}
    simulate_recordings(str(path / "data/images"), str(path / "data/eeg"), 2, **size)
    tiny_encoder(path)
    (path / "lab_network.py").write_text(OWN_NETWORK)
    (path / "study.yaml").write_text(json.dumps(STUDY))
    study = Tiny(path)
    study.lay_groundwork(study.plan("variants=[colour]").trials.values())
    return path


@pytest.fixture
def tiny(_original, tmp_path):
    yield Tiny(shutil.copytree(_original, tmp_path / "tiny"))
    drop_vectors()
