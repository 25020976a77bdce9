"""Vision models with random weights, so small that the plumbing around them is what costs."""

import json

import open_clip
import torch
from safetensors.torch import save_file
from segment_anything.build_sam import _build_sam

TOWERS = {
    "vit": {"image_size": 32, "layers": 3, "width": 64, "patch_size": 8, "head_width": 32},
    "resnet": {"image_size": 64, "layers": [1, 1, 1, 1], "width": 8, "head_width": 32},
}
TEXT = {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}


def tiny_encoder(folder, tower="vit", name="tiny", width=32, seed=0):
    """Writes its files, and returns its entry for `encoders`."""
    model = {"embed_dim": width, "vision_cfg": TOWERS[tower], "text_cfg": TEXT}
    architecture, checkpoint = folder / f"{name}.json", folder / f"{name}.safetensors"
    architecture.write_text(json.dumps(model))
    torch.manual_seed(seed)
    clip = open_clip.CLIP(**model)
    for layer in clip.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # a block's last starts at zero, and hides it
            torch.nn.init.ones_(layer.weight)
    save_file(clip.state_dict(), checkpoint)
    return {"architecture": str(architecture), "checkpoint": str(checkpoint)}


def tiny_sam(folder):
    """Writes its checkpoint, and returns settings for `segmentation` under which masks are kept."""
    torch.manual_seed(0)
    torch.save(_build_sam(32, 2, 2, [1]).state_dict(), folder / "tiny_sam.pth")
    return {
        "model": "custom",
        "checkpoint": str(folder / "tiny_sam.pth"),
        "input_size": 64,
        "points_per_side": 1,
        "iou_threshold": 0,
        "stability_threshold": 0,
    }
