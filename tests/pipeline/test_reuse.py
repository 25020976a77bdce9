"""A change recomputes just what depends on it."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from cube_ray.pipeline.overview import show_plan
from tests.pipeline.conftest import TEST, TRAIN

IMAGES = TRAIN + TEST
FOVEATED = {"fovea45", "fovea51", "fovea57"}
PAINTED = {"colour", "grey"}
WITH_SEGMENTS = {"colour", "grey", "joined", "no_contrastive"}
ALL_ROLES = WITH_SEGMENTS | {"image", "image2"}


def to_compute(plan):
    """Participants, images to segment, views to embed, and roles to train."""
    return (
        len(plan.groundwork.missing_members),
        len(plan.groundwork.segments[0].missing),
        {work.of.source.view for work in plan.groundwork.embeddings if work.missing},
        {
            cell.part.role
            for cell, trial in plan.trials.items()
            if not plan.store.has(trial.decoder)
        },
    )


def test_moving_and_renaming_recomputes_nothing(copied):
    (copied.path / "data").rename(copied.path / "elsewhere")
    text = copied.config.read_text().replace("data/", "elsewhere/").replace("simulated:", "other:")
    copied.config.write_text(text)
    assert copied.plan("name=again", "encoders=[{name: mine, architecture: RN50}]").is_done


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("variants=[colour]", (0, 0, set(), set())),
        ("training.weight_decay=0.0001", (0, 0, set(), set())),  # the default, spelt out
        ("training.epochs=13", (0, 0, set(), ALL_ROLES)),
        ("training.projector=[64]", (0, 0, set(), WITH_SEGMENTS)),
        ("segmentation.fill=median", (0, 0, PAINTED, WITH_SEGMENTS)),
        ("segmentation.points_per_side=5", (0, IMAGES, PAINTED, WITH_SEGMENTS)),
        ("embedding.precision=float32", (0, 0, FOVEATED | PAINTED, ALL_ROLES)),
        ("datasets.simulated.channels=[O1, O2]", (3, 0, set(), ALL_ROLES)),
    ],
)
def test_a_changed_setting(finished, override, expected):
    assert to_compute(finished.plan(override)) == expected


def test_an_overlapping_study_trains_only_what_is_new(finished):
    plan = finished.plan("seeds=[0, 1]", "encoders=[RN50, RN101]", "variants=[image, colour]")
    assert not plan.groundwork.segments[0].missing
    assert {w.of.source.encoder.name for w in plan.groundwork.embeddings if w.missing} == {"RN101"}
    for cell, trial in plan.trials.items():
        is_old = cell.seed == 0 and "RN101" not in (cell.part.encoder, cell.part.colour_encoder)
        assert plan.store.has(trial.decoder) == is_old


@pytest.mark.parametrize(("split", "retrained"), [("train", ALL_ROLES), ("test", set())])
def test_one_changed_image(copied, split, retrained):
    image = copied.image(split)
    ImageOps.mirror(Image.open(image)).save(image)
    plan = copied.plan()
    assert to_compute(plan) == (0, 1, FOVEATED | PAINTED, retrained)
    assert {each.name for work in plan.groundwork.embeddings for each in work.missing} == {
        image.name
    }
    assert len(plan.missing_trials) == len(plan.trials)


@pytest.mark.parametrize(("split", "retrained"), [("train", WITH_SEGMENTS), ("test", set())])
def test_changed_colour_labels(copied, split, retrained):
    file = copied.path / f"data/colour_annotations/{split}.npy"
    labels = np.load(file, allow_pickle=True).item()
    np.save(file, {name: shares[::-1] for name, shares in labels.items()})
    assert to_compute(copied.plan()) == (0, 0, set(), retrained)


def test_the_plan_says_why(finished, capsys):
    show_plan(finished.plan("training.epochs=13"))
    assert "training.epochs: 12 -> 13" in capsys.readouterr().out
