"""Every CUDA path against the CPU. Random weights, so that nothing is downloaded."""

import copy
from contextlib import contextmanager
from itertools import islice

import numpy as np
import open_clip
import pytest
import torch
from segment_anything import sam_model_registry
from torch.testing import assert_close

from cube_ray.config import Segmentation, Training
from cube_ray.config.recipe import Network, Recipe
from cube_ray.config.vision import Readout
from cube_ray.decoding.features import Features
from cube_ray.decoding.inference import apply_decoder
from cube_ray.decoding.ridge import fit_ridge
from cube_ray.decoding.training import Trainer, TrainingSet
from cube_ray.decoding.validation import held_out_similarity
from cube_ray.devices import best_device, claim
from cube_ray.vision.encoders import ImageEncoder
from cube_ray.vision.sam.geometry import measure, plan_geometry, to_pixels
from cube_ray.vision.sam.mask_decoder import decode, point_tokens, tabulate
from cube_ray.vision.sam.segmenter import Segmenter
from cube_ray.vision.sam.upscaling import masks_of, plan_upscaler, upscale
from cube_ray.vision.sam.weights import resize_input
from tests.decoding.test_recipes import SHAPES, learned
from tests.decoding.test_training import planted, trained
from tests.reference.sam import agreement, stock_generator, stock_labels

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CPU, GPU = torch.device("cpu"), torch.device("cuda")


@contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def on_gpu(data):
    return TrainingSet(*(tensor.cuda() for tensor in vars(data).values()))


@pytest.fixture(scope="module")
def sam():
    torch.manual_seed(0)
    sam = resize_input(sam_model_registry["vit_b"](), 320).requires_grad_(False)
    for name, weights in sam.image_encoder.named_parameters():
        if "pos" in name:
            weights.normal_(0, 0.1)
    return sam


def test_a_worker_that_was_given_no_gpu_leaves_it_alone():
    claim(torch.get_num_threads(), gpus=0)
    without = best_device()
    claim(torch.get_num_threads(), gpus=0.25)
    assert (without, best_device()) == (CPU, GPU)


def test_label_maps(sam, photographs):
    settings = Segmentation(
        points_per_side=6, iou_threshold=0, stability_threshold=0, overlap_threshold=1
    )
    here, there = (Segmenter(copy.deepcopy(sam), settings, device) for device in (CPU, GPU))
    resized = here.resize(photographs["coffee"])
    assert_close(there.embed(resized).cpu(), here.embed(resized), atol=1e-3, rtol=0)
    expected = here(photographs["coffee"])
    assert expected.max() > 10
    assert agreement(there(photographs["coffee"]), expected) >= 0.999


def test_label_maps_at_the_full_size_where_every_step_is_compiled(photographs, compiling):
    torch.manual_seed(0)
    sam = sam_model_registry["vit_b"]()
    del sam.image_encoder.blocks[3:]
    settings = Segmentation(
        points_per_side=16, iou_threshold=0, stability_threshold=0, overlap_threshold=1
    )
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = stock_labels(stock_generator(sam.cuda(), settings), photographs["coffee"])
    with compiling():
        found = Segmenter(sam, settings, GPU)(photographs["coffee"])
    assert found.max() == expected.max() > 255
    assert agreement(found, expected) >= 0.99  # random masks are all edge


def logits_on(device, sam, dtype=torch.float32):
    torch.manual_seed(0)
    embedding, points = torch.randn(256, 20, 20).to(device), (320 * torch.rand(8, 2)).to(device)
    sam = copy.deepcopy(sam).to(device)
    tables = tabulate(sam, embedding, dtype)
    upscaler = plan_upscaler(sam.mask_decoder, tables, dtype)
    decoded = decode(sam.mask_decoder, tables, point_tokens(sam, points))
    return upscale(upscaler, masks_of(upscaler, decoded)).float().cpu()


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2)])
def test_compiled_steps_follow_the_cpu(sam, dtype, error, compiling):
    expected = logits_on(CPU, sam)
    with compiling():
        found = logits_on(GPU, sam, dtype)
    assert (found - expected).norm() / expected.norm() < error


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_no_step_on_a_batch_of_prompts_waits(sam, dtype):
    sam = copy.deepcopy(sam).cuda()
    tables = tabulate(sam, torch.randn(256, 20, 20, device=GPU), dtype)
    upscaler, geometry = plan_upscaler(sam.mask_decoder, tables, dtype), plan_geometry(20, 500, GPU)
    prompts = point_tokens(sam, 320 * torch.rand(8, 2, device=GPU))
    with no_waiting():
        masks = masks_of(upscaler, decode(sam.mask_decoder, tables, prompts))
        logits = upscale(upscaler, masks, slice(400))
        boxes, _, _ = measure(to_pixels(geometry, logits.flatten(0, 1)))
    assert boxes.shape == (24, 4)


@pytest.mark.parametrize("architecture", ["RN50", "ViT-B-32", "coca_ViT-B-32"])
def test_embeddings(architecture):
    model = open_clip.create_model(architecture).eval()
    views = list(np.random.default_rng(0).integers(0, 256, (70, 224, 224, 3), np.uint8))
    expected = ImageEncoder(copy.deepcopy(model), "float32", CPU)(views[:4])
    encoder = ImageEncoder(model, "auto", GPU)
    found = encoder(views)
    assert (found[:4].cpu() * expected).sum(1).min() >= 0.998
    with no_waiting():
        alone = encoder(views[41:42])
    assert torch.equal(alone[0], found[41])


@pytest.mark.parametrize("architecture", ["RN50", "ViT-B-32"])
def test_middle_layers(architecture):
    model, readouts = open_clip.create_model(architecture).eval(), [Readout(2), Readout(3, True)]
    views = list(np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), np.uint8))
    expected = ImageEncoder(copy.deepcopy(model), "float32", CPU).read(views, readouts)
    for readout, found in ImageEncoder(model, "auto", GPU).read(views, readouts).items():
        pair = (each.cpu().flatten(1).float() for each in (found, expected[readout]))
        assert torch.cosine_similarity(*pair).min() >= 0.998


def test_training_follows_the_cpu():
    data, signals, gallery = planted()
    settings = Training(epochs=10, learning_rate=1e-3, batch_size=128, dropout=0)
    here, there = trained(data, settings), trained(on_gpu(data), settings)
    np.testing.assert_allclose(there.losses, here.losses, rtol=1e-4)
    assert (there.prior.levels.cpu() == here.prior.levels).all()
    expected = apply_decoder(here.decoder, signals, gallery)
    assert_close(apply_decoder(there.decoder, signals, gallery.cuda()), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", SHAPES)
def test_a_learned_target_trains_and_applies_as_on_the_cpu(kind):
    data, blueprint = learned(kind)
    tables = [[t if kind == "patch_grid" else t.cuda() for t in data.targets.tables[0]]]
    moved = TrainingSet(data.signals.cuda(), data.images.cuda(), Features(tables, GPU), None)
    trainer = Trainer(moved, blueprint.recipe.training, (0, 0), blueprint=blueprint)
    assert np.isfinite(list(trainer.epochs())).all()
    found = held_out_similarity(trainer.decoder, moved)
    assert_close(found, held_out_similarity(trainer.decoder.cpu(), data), atol=2e-3, rtol=0)


def test_ridge_follows_the_cpu():
    data = planted()[0]
    blueprint = data.blueprint(Recipe(network=Network(kind="ridge")))
    held_out = torch.arange(len(data.signals)) < 50
    here = fit_ridge(data, blueprint, held_out)
    there = fit_ridge(on_gpu(data), blueprint, held_out.cuda())
    assert_close(there.held_out_similarity, here.held_out_similarity, atol=1e-3, rtol=0)


def test_bfloat16_training_learns_and_repeats_exactly():
    data, signals, gallery = planted(dtype=torch.bfloat16)
    first, again = trained(on_gpu(data)), trained(on_gpu(data))
    assert_close(first.decoder.state_dict(), again.decoder.state_dict(), atol=0, rtol=0)
    similarity = apply_decoder(first.decoder, signals, gallery.cuda())["similarity"]
    assert (similarity.argmax(1) == np.arange(200)).mean() > 0.9


def test_resuming_gives_the_unbroken_result():
    data, settings = on_gpu(planted(dtype=torch.bfloat16)[0]), Training(epochs=4, batch_size=128)
    broken, resumed = Trainer(data, settings, (0, 0)), Trainer(data, settings, (0, 0))
    list(islice(broken.epochs(), 2))
    resumed.resume(broken.state())
    list(resumed.epochs())
    np.testing.assert_equal(resumed.state(), trained(data, settings).state())


def test_a_training_step_does_not_wait():
    trainer = Trainer(on_gpu(planted(dtype=torch.bfloat16)[0]), Training(), (0, 0))
    before, rows = trainer.decoder.logit_scale.item(), torch.arange(128, device=GPU)
    trainer.step(rows)
    with no_waiting():
        trainer.step(rows)
    assert trainer.decoder.logit_scale.item() != before
