import copy

import numpy as np
import pytest
import torch
from PIL import Image

from cube_ray.config import Segmentation
from cube_ray.errors import InputError, WorkFailed
from cube_ray.vision.sam.segmenter import Segmenter
from cube_ray.vision.sam.weights import find_checkpoint, load_sam
from tests.reference.sam import agreement, stock_generator, stock_labels

CPU = torch.device("cpu")


def small(**settings):
    return Segmentation(**{"model": "vit_b", "input_size": 256, "points_per_side": 8} | settings)


def ours_and_stock(settings, canvas):
    sam = load_sam(settings)
    expected = stock_labels(stock_generator(sam, settings), canvas)
    return Segmenter(copy.deepcopy(sam), settings, CPU)(canvas), expected


@pytest.mark.parametrize(
    "name",
    ["chelsea", *(pytest.param(name, marks=pytest.mark.slow) for name in ("coffee", "astronaut"))],
)
def test_label_maps_at_the_papers_settings_match_the_reference(shared, name):
    canvas = np.array(Image.open(shared / f"reference/sam/{name}.png").convert("RGB"))
    expected = np.array(Image.open(shared / f"reference/sam/{name}.labels.png"))
    settings = Segmentation(model="vit_b")
    found = Segmenter(load_sam(settings), settings, CPU)(canvas)
    assert found.max() == expected.max()
    assert (found == expected).mean() >= 0.999


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("coffee", small(input_size=400, points_per_side=11)),
        ("astronaut", small(iou_threshold=0.7, stability_threshold=0.8, overlap_threshold=0.4)),
        (
            "chelsea",
            small(input_size=64, points_per_side=1, iou_threshold=0, stability_threshold=0),
        ),
    ],
)
def test_any_grid_size_and_thresholds_match_stock(photographs, name, settings):
    found, expected = ours_and_stock(settings, photographs[name])
    assert found.max() == expected.max() > 0
    assert (found == expected).mean() >= 0.999


def test_no_masks(photographs):
    assert not Segmenter.load(small(iou_threshold=1, stability_threshold=1))(
        photographs["coffee"]
    ).any()


def test_more_than_255_masks(photographs):
    settings = small(
        points_per_side=11, iou_threshold=0, stability_threshold=0, overlap_threshold=1
    )
    found, expected = ours_and_stock(settings, photographs["astronaut"])
    assert found.max() == expected.max() > 255
    assert agreement(found, expected) >= 0.999


@pytest.mark.parametrize(
    "weights",
    [
        "image_encoder.neck.0.weight",
        "mask_decoder.output_upscaling.3.weight",
        "mask_decoder.output_hypernetworks_mlps.2.layers.2.bias",
    ],
)
def test_a_weight_that_is_nan_fails(photographs, weights):
    settings = small(input_size=64, points_per_side=2)
    sam = load_sam(settings)
    sam.get_parameter(weights).view(-1)[0] = torch.nan
    with pytest.raises(WorkFailed, match="NaN"):
        Segmenter(sam, settings, CPU)(photographs["coffee"])


def test_metas_checkpoint_gives_what_the_hubs_does(tmp_path):
    from_hub = load_sam(Segmentation(model="vit_b")).state_dict()
    torch.save(from_hub, tmp_path / "sam.pth")
    found = load_sam(Segmentation(model="vit_b", checkpoint=str(tmp_path / "sam.pth")))
    torch.testing.assert_close(found.state_dict(), from_hub, atol=0, rtol=0)
    with pytest.raises(InputError, match=r"sam\.pth is not a whole SAM vit_h"):
        load_sam(Segmentation(checkpoint=str(tmp_path / "sam.pth")))


def test_a_custom_model_has_the_sizes_of_its_checkpoint():
    stock = Segmentation(model="vit_b")
    custom = load_sam(Segmentation(model="custom", checkpoint=find_checkpoint(stock)))
    found, expected = (
        [(block.window_size, block.attn.num_heads) for block in sam.image_encoder.blocks]
        for sam in (custom, load_sam(stock))
    )
    assert found == expected


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weights": Payload()}, tmp_path / "sam.pth")
    with pytest.raises(InputError, match=r"sam\.pth"):
        load_sam(Segmentation(model="vit_b", checkpoint=str(tmp_path / "sam.pth")))
    assert not (tmp_path / "ran").exists()
