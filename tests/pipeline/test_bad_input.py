"""Bad input ends with status 2 and a message that names it, before any expensive work."""

import numpy as np
import pytest
import torch

from cube_ray.cli import main
from cube_ray.config import load_study
from cube_ray.errors import InputError
from cube_ray.pipeline import prepare
from cube_ray.pipeline.hardware import Node
from cube_ray.pipeline.plan import make_plan
from tests.pipeline.conftest import cube_ray


@pytest.fixture
def refusal(copied, capsys, monkeypatch):
    def refusal(*overrides):
        assert main(["run", str(copied.config), *(f"--set={each}" for each in overrides)]) == 2
        return capsys.readouterr().err

    monkeypatch.setattr(
        "cube_ray.pipeline.connection.ray_session", lambda _: pytest.fail("Ray started")
    )
    return refusal


def test_a_missing_image(copied, refusal):
    image = copied.image("train")
    image.unlink()
    assert image.name in refusal()


def test_every_corrupt_image(copied, refusal):
    halved, empty = copied.image("train"), copied.image("test")
    halved.write_bytes(halved.read_bytes()[:2000])
    empty.write_bytes(b"")
    message = refusal()
    assert halved.name in message
    assert empty.name in message


def test_a_test_image_that_is_a_copy_of_a_training_image(copied, refusal):
    copied.image("test").write_bytes(copied.image("train").read_bytes())
    assert f"{copied.image('test')} is a copy of the training image" in refusal()


def test_a_truncated_recording(copied, refusal):
    file = copied.path / "data/eeg/sub-02/train.pt"
    file.write_bytes(file.read_bytes()[:30_000])
    assert "sub-02/train.pt" in refusal()


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("datasets.simulated.channels=[Oz, Qz]", "Qz"),
        ("training.epoch=3", "`epoch`"),
        ("segmentation.checkpoint=/no/such/sam.pth", "/no/such/sam.pth"),
        ("datasets.simulated.recordings=/no/such/folder", "/no/such/folder"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting(refusal, override, named):
    assert named in refusal(override)


def test_inter_alone_with_one_participant(refusal):
    assert "two participants" in refusal(
        "protocols=inter", "datasets.simulated.participants=sub-01"
    )


def test_a_trial_that_fits_no_node(copied, monkeypatch):
    trials = list(make_plan(load_study(copied.config)).trials.values())
    nodes = [Node(cpus=2, gpus=0, memory=1e6)]
    monkeypatch.setattr(prepare, "working_nodes", lambda: nodes)
    with pytest.raises(InputError, match=r"sub-0.* no node offers more than 1\.0 MB"):
        prepare.prepare_inputs([], [], trials)
    nodes.append(Node(cpus=2, gpus=0, memory=8e9))
    prepare.prepare_inputs([], [], trials)


def test_an_unknown_option_or_config():
    assert main(["run", "study.yaml", "--fast"]) == 2
    assert main(["plan", "no-such-study.yaml"]) == 2
    assert main(["segment", "images", "gs://bucket/out"]) == 2


def test_report_keeps_the_old_one_when_nothing_is_stored(copied, capsys):
    before = copied.results()
    assert main(["report", str(copied.config), "--set=training.epochs=13"]) == 2
    assert "training.epochs: 12 -> 13" in capsys.readouterr().err
    assert copied.results().equals(before)


def test_nans_and_broken_weights_are_found_before_segmenting(copied):
    file = copied.path / "data/eeg/sub-02/test.pt"
    content = torch.load(file, weights_only=False)
    content["eeg"][3, 0, 2, 1] = np.nan
    torch.save(content, file, pickle_protocol=5)
    (copied.path / "broken.pt").write_bytes(b"not weights")
    encoder = (
        f"encoders=[{{architecture: RN50, weights: openai, checkpoint: {copied.path}/broken.pt}}]"
    )
    run = cube_ray(
        "run", copied.config, "--set", "segmentation.points_per_side=64", "--set", encoder
    )
    assert run.returncode == 2
    assert "sub-02/test.pt" in run.stderr
    assert "broken.pt" in run.stderr
    assert "Traceback" not in run.stderr
    assert "Segmenting" not in run.stdout
