"""Each step of the fast SAM, against what the stock modules compute at that step."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from segment_anything import sam_model_registry
from segment_anything.utils.amg import batched_mask_to_box, calculate_stability_score
from torch.testing import assert_close
from torchvision.ops import box_iou, nms

from cube_ray.config import Segmentation
from cube_ray.vision.sam import geometry
from cube_ray.vision.sam.candidates import Candidates, least_overlap
from cube_ray.vision.sam.image_encoder import encode_image, prepare_encoder
from cube_ray.vision.sam.mask_decoder import (
    decode,
    first_layer,
    point_tokens,
    second_layer,
    tabulate,
)
from cube_ray.vision.sam.stream import RANK_MULTIPLE, REAL_CELLS, centre
from cube_ray.vision.sam.upscaling import masks_of, plan_upscaler, upscale
from cube_ray.vision.sam.weights import load_sam, resize_input

SIZE = 320  # 20 cells a side: windows of 14 need padding
POINTS = torch.tensor([[20.0, 300.0], [160.0, 150.0], [250.0, 40.0]])
TOLERANCE = {"atol": 2e-3, "rtol": 1e-4}


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def sam():
    return load_sam(Segmentation(model="vit_b", input_size=SIZE))


@pytest.fixture(scope="module")
def stock(sam, photographs):
    """The stock model's values, after each of its steps."""
    pixels = sam.preprocess(torch.tensor(photographs["coffee"][:SIZE, :SIZE]).permute(2, 0, 1))
    found = {"pixels": pixels, "embedding": sam.image_encoder(pixels[None])[0]}
    hooks = [
        layer.register_forward_hook(lambda _, __, output, n=n: found.update({f"layer{n}": output}))
        for n, layer in enumerate(sam.mask_decoder.transformer.layers, 1)
    ]
    prompts = sam.prompt_encoder((POINTS[:, None], torch.ones(len(POINTS), 1)), None, None)
    positions = sam.prompt_encoder.get_dense_pe()
    found["logits"], found["iou"] = sam.mask_decoder(
        found["embedding"][None], positions, *prompts, True
    )
    for hook in hooks:
        hook.remove()
    return found


def in_full(stream, base, bias):
    scale, weights = stream.scale[:, REAL_CELLS, None], stream.weights[..., REAL_CELLS]
    return scale * (base.T + weights.permute(1, 2, 0) @ stream.basis) + bias


def poisoned(like, *shape):
    return like.new_full(shape, torch.nan)


def by_cell(pictures):
    """Stock logits [..., 4 * grid, 4 * grid], as `upscale` orders them: [..., 16, cells]."""
    places = [(2 * (n >> 1 & 1) + (n >> 3), 2 * (n & 1) + (n >> 2 & 1)) for n in range(16)]
    return torch.stack([pictures[..., y::4, x::4].flatten(-2) for y, x in places], -2)


def test_image_encoder(sam, stock):
    prepare_encoder(sam.image_encoder, torch.float32)
    assert_close(encode_image(sam.image_encoder, stock["pixels"]), stock["embedding"], **TOLERANCE)


@pytest.mark.parametrize("model", ["vit_l", "vit_h"])
def test_larger_image_encoders_on_random_weights(model):
    torch.manual_seed(0)
    with torch.device("meta"):
        sam = sam_model_registry[model]()
    blocks = sam.image_encoder.blocks
    sam.image_encoder.blocks = torch.nn.ModuleList([blocks[0], blocks[-1]])  # windowed, global
    for weights in sam.to_empty(device="cpu").image_encoder.parameters():
        weights.normal_(0, 0.05 if weights.ndim > 1 else 1)
    encoder, pixels = resize_input(sam, 256).image_encoder, torch.randn(3, 256, 256)
    expected = encoder(pixels[None])[0]
    prepare_encoder(encoder, torch.float32)
    assert_close(encode_image(encoder, pixels), expected, **TOLERANCE)


@pytest.mark.parametrize(("device", "rank"), [("cpu", 49), ("cuda", 56)])
def test_both_layers_hold_the_stock_stream_in_low_rank(sam, stock, device, rank, monkeypatch):
    monkeypatch.setitem(RANK_MULTIPLE, "cpu", RANK_MULTIPLE[device])
    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)
    tables, prompts = tabulate(sam, stock["embedding"], torch.float32), point_tokens(sam, POINTS)
    first, second = sam.mask_decoder.transformer.layers
    added = sam.prompt_encoder.no_mask_embed.weight + first.cross_attn_image_to_token.out_proj.bias
    base = first.norm4.weight[:, None] * centre(stock["embedding"].flatten(1) + added.T, 0)

    tokens, stream, values = first_layer(first, tables, prompts)
    assert len(stream.weights) == rank
    assert_close((tokens, in_full(stream, base, first.norm4.bias)), stock["layer1"], **TOLERANCE)

    tokens, stream = second_layer(second, tables, prompts, tokens, stream, values)
    assert_close(
        (tokens, in_full(stream, tables.base[:, REAL_CELLS], tables.bias.T)),
        stock["layer2"],
        **TOLERANCE,
    )


@pytest.mark.parametrize("compiled", [False, True])
def test_predicted_iou_and_logits(sam, stock, compiled, compiling):
    tables = tabulate(sam, stock["embedding"], torch.float32)
    upscaler = plan_upscaler(sam.mask_decoder, tables, torch.float32)
    with compiling(compiled):
        decoded = decode(sam.mask_decoder, tables, point_tokens(sam, POINTS))
        masks = masks_of(upscaler, decoded)
        logits = upscale(upscaler, masks)[..., REAL_CELLS]
    assert_close(decoded.iou, stock["iou"], atol=1e-4, rtol=0)
    assert_close(logits, by_cell(stock["logits"]), **TOLERANCE)
    cells = torch.tensor([0, 17, 399])
    assert_close(upscale(upscaler, masks, cells), logits[..., cells], **TOLERANCE)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_bfloat16_survives_the_offset_in_attention_scores(sam, stock, compiled, compiling):
    tables = tabulate(sam, stock["embedding"], torch.bfloat16)
    upscaler = plan_upscaler(sam.mask_decoder, tables, torch.bfloat16)
    with compiling(compiled):
        decoded = decode(sam.mask_decoder, tables, point_tokens(sam, POINTS))
        logits = upscale(upscaler, masks_of(upscaler, decoded))[..., REAL_CELLS]
    error = logits - by_cell(stock["logits"])
    assert error.abs().mean() < 0.2  # with the offset left in, it is above 1
    assert (decoded.iou - stock["iou"]).abs().mean() < 0.02


@pytest.mark.parametrize("compiled", [False, True])
def test_pixels_and_their_measurements(sam, stock, compiled, compiling):
    expected = sam.postprocess_masks(stock["logits"], (SIZE, SIZE), (500, 500)).flatten(0, 1)
    resize = geometry.plan_geometry(SIZE // 16, 500, torch.device("cpu"))
    logits = by_cell(stock["logits"].flatten(0, 1))
    assert_close(geometry.to_pixels(resize, logits), expected, **TOLERANCE)
    with compiling(compiled):
        boxes, stability, area = geometry.measure(expected)
    assert boxes.tolist() == batched_mask_to_box(expected > 0).tolist()
    assert stability.tolist() == calculate_stability_score(expected, 0.0, 1.0).tolist()
    assert area.tolist() == (expected > 0).sum((1, 2)).tolist()


@given(st.integers(0, 1000), st.integers(4, 64))
def test_the_true_box_lies_between_its_bounds(seed, grid):
    torch.manual_seed(seed)
    logits = -torch.rand(1, grid * grid, 16) * 10 ** torch.randint(-2, 3, (1, grid * grid, 1))
    logits[0, torch.randint(grid * grid, (2,)), torch.randint(16, (2,))] = 50  # stray specks
    logits[0, torch.randint(grid * grid, (2,))] = 1e-3  # faint cells among strong neighbours
    logits = logits.mT
    resize = geometry.plan_geometry(grid, 500, torch.device("cpu"))
    assert_close(resize.weights.sum(1), torch.ones(500))  # three taps are all there are
    box = geometry.measure(geometry.to_pixels(resize, logits))[0][0]
    inner = geometry.inner_boxes(logits, resize.owned)[0]
    outer = geometry.outer_boxes(logits, resize.touched)[0]
    outwards = torch.tensor([-1, -1, 1, 1])
    assert (inner * outwards <= box * outwards).all()
    assert (box * outwards <= outer * outwards).all()


def boxes_with_bounds(rng, count):
    boxes = np.concatenate([rng.integers(10, 40, (count, 2)), rng.integers(60, 90, (count, 2))], 1)
    slack = rng.integers(0, 4, (2, count, 4)) * [-1, -1, 1, 1]
    return (torch.tensor(each).float() for each in (boxes - slack[0], boxes, boxes + slack[1]))


@given(st.integers(0, 1000))
def test_least_overlap_is_a_lower_bound(seed):
    inner, boxes, outer = boxes_with_bounds(np.random.default_rng(seed), 30)
    assert (
        least_overlap(inner[:, None], outer[:, None], boxes) <= box_iou(boxes, boxes) + 1e-6
    ).all()
    assert_close(least_overlap(boxes[:, None], boxes[:, None], boxes), box_iou(boxes, boxes))


@given(st.integers(0, 1000))
def test_lazy_suppression_keeps_what_full_suppression_keeps(seed):
    rng, prompts = np.random.default_rng(seed), torch.arange(60)
    inner, boxes, outer = boxes_with_bounds(rng, 180)
    iou = torch.tensor(rng.integers(170, 200, 180) / 200).float()  # with ties
    stability = torch.tensor(rng.uniform(0.89, 1, 180)).float()
    passing = ((iou > 0.88) & (stability >= 0.92)).nonzero()[:, 0]

    lazy, measured = Candidates(60, 100, Segmentation(), torch.device("cpu")), 0
    lazy.score(prompts, iou.view(60, 3))
    lazy.narrow(prompts, inner.view(60, 3, 4), outer.view(60, 3, 4))
    while len(numbers := lazy.undecided(prompts).flatten().nonzero()[:4, 0]):
        lazy.record(numbers, boxes[numbers], stability[numbers], torch.ones(len(numbers)))
        measured += len(numbers)

    assert lazy.kept.tolist() == passing[nms(boxes[passing], iou[passing], 0.7)].tolist()
    assert measured < (iou > 0.88).sum()
