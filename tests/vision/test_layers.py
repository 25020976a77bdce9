"""A layer's patches are what a hook on the stock model sees."""

import copy

import numpy as np
import open_clip
import pytest
import torch
from torch.testing import assert_close

from cube_ray.config import Encoder
from cube_ray.config.towers import tower_of
from cube_ray.config.vision import Readout
from cube_ray.vision.clip_weights import load_clip
from cube_ray.vision.encoders import ImageEncoder

CPU = torch.device("cpu")
BLOCKS = {  # the stock blocks, and how their outputs become [images, patches, channels]
    "RN50": (lambda v: [v.layer1, v.layer2, v.layer3, v.layer4], lambda x: x.flatten(2).mT),
    "ViT-S-32-alt": (lambda v: v.transformer.resblocks, lambda x: x[:, 1:]),
    "coca_ViT-B-32": (lambda v: v.transformer.resblocks, lambda x: x[:, 1:]),
    "ViT-B-32-SigLIP2-256": (lambda v: v.trunk.blocks, lambda x: x),
}


def stock_model(architecture):
    if architecture == "RN50":
        return load_clip(Encoder(name="RN50", architecture="RN50", weights="openai"))
    torch.manual_seed(0)
    text = open_clip.get_model_config(architecture)["text_cfg"] | {"layers": 1, "vocab_size": 8}
    return open_clip.create_model(architecture, text_cfg=text).eval()


@pytest.mark.parametrize("architecture", BLOCKS)
def test_layers_match_a_hook_at_any_batch_size_and_later_ones_do_not_run(architecture):
    stock, (blocks, as_patches), seen = stock_model(architecture), BLOCKS[architecture], []
    encoder = ImageEncoder(copy.deepcopy(stock), "float32", CPU)
    encoder.batch_size = 2
    views = np.random.default_rng(0).integers(0, 256, (3, encoder.size, encoder.size, 3), np.uint8)
    mean, std = (torch.tensor(stock.visual.preprocess_cfg[name]) for name in ("mean", "std"))
    for block in blocks(stock.visual):
        block.register_forward_hook(lambda _, __, output: seen.append(as_patches(output)))
    with torch.no_grad():
        stock.encode_image(((torch.tensor(views) / 255 - mean) / std).permute(0, 3, 1, 2))
    tower, calls = encoder._model.visual, []
    for number, block in enumerate(tower.stages if architecture == "RN50" else blocks(tower), 1):
        block.register_forward_hook(lambda *_, number=number: calls.append(number))

    readouts = [Readout(3), Readout(1, grid=True), Readout(3, grid=True)]
    found = encoder.read(list(views), readouts)

    assert calls == [1, 2, 3] * 2  # one pass for each of two batches
    assert_close(found[Readout(3)], seen[2].mean(1), atol=1e-4, rtol=1e-4)
    for layer in (1, 3):
        assert_close(found[Readout(layer, True)].float(), seen[layer - 1], atol=1e-3, rtol=1e-3)
    assert all(torch.equal(encoder.read([views[1]], [r])[r][0], found[r][1]) for r in readouts[:2])
    assert tower_of(architecture).layers in (None, tuple(each.shape[1:] for each in seen))
