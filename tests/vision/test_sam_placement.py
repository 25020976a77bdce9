"""Fake CUDA tensors: one that is left on the CPU, or a wait for a value, raises an error."""

import pytest
import torch
from segment_anything import sam_model_registry
from torch._subclasses import FakeTensorMode

from cube_ray.vision.sam.geometry import measure, plan_geometry, to_pixels
from cube_ray.vision.sam.mask_decoder import decode, tabulate
from cube_ray.vision.sam.upscaling import masks_of, plan_upscaler, upscale

GPU = torch.device("cuda", 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_batch_of_prompts_stays_on_the_device(dtype):
    with FakeTensorMode(), torch.no_grad():
        with GPU:
            sam = sam_model_registry["vit_b"]()
            embedding, prompts = torch.randn(256, 64, 64), torch.randn(8, 7, 256)
        tables = tabulate(sam, embedding, dtype)
        upscaler = plan_upscaler(sam.mask_decoder, tables, dtype)
        masks = masks_of(upscaler, decode(sam.mask_decoder, tables, prompts))
        logits = upscale(upscaler, masks, slice(64 * 64))
        boxes, _, _ = measure(to_pixels(plan_geometry(64, 500, GPU), logits.flatten(0, 1)))
    assert (logits.dtype, boxes.device, boxes.shape) == (dtype, GPU, (24, 4))
