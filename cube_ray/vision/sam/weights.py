"""The stock SAM model, with weights from the hub or from a checkpoint."""

import re

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from segment_anything import sam_model_registry
from segment_anything.build_sam import _build_sam
from segment_anything.modeling import Sam

from cube_ray.config import Segmentation
from cube_ray.errors import InputError
from cube_ray.vision.hub import download

PATCH = 16
REPOSITORIES = {
    "vit_b": "facebook/sam-vit-base",
    "vit_l": "facebook/sam-vit-large",
    "vit_h": "facebook/sam-vit-huge",
}
# The hub's files name parameters as transformers does. Applied in order, these give Meta's names.
RENAMES = (
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"(prediction_head|mlps\.\d)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (
        r".*shared(_image)?_embedding\.positional_embedding",
        "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix",
    ),
)


def find_checkpoint(settings: Segmentation) -> str:
    return settings.checkpoint or download(
        REPOSITORIES[settings.model], ["model.safetensors"], "segmentation.checkpoint"
    )


def load_sam(settings: Segmentation) -> Sam:
    checkpoint = find_checkpoint(settings)
    try:
        weights = _read_weights(checkpoint)
        with torch.device("meta"):  # no random weights to fall back on, nor to wait for
            is_custom = settings.model == "custom"
            sam = _sized_like(weights) if is_custom else sam_model_registry[settings.model]()
        sam.load_state_dict(weights, assign=True)
    except Exception as error:
        raise InputError(
            f"{checkpoint} is not a whole SAM {settings.model} checkpoint. Download it again, or "
            f"correct `segmentation.model`. ({' '.join(str(error).split())[:150]})"
        ) from None
    # Checkpoints leave these out.
    sam.pixel_mean = torch.tensor([123.675, 116.28, 103.53]).view(3, 1, 1)
    sam.pixel_std = torch.tensor([58.395, 57.12, 57.375]).view(3, 1, 1)
    return resize_input(sam.float().requires_grad_(False), settings.input_size)


def resize_input(sam: Sam, size: int) -> Sam:
    """Make `sam` take smaller images. It interpolates its relative positions by itself."""
    encoder, grid = sam.image_encoder, size // PATCH
    if size != encoder.img_size:
        positions = encoder.pos_embed.data.permute(0, 3, 1, 2)
        positions = F.interpolate(positions, (grid, grid), mode="bicubic", antialias=True)
        encoder.pos_embed.data = positions.permute(0, 2, 3, 1).contiguous()
        encoder.img_size = size
        sam.prompt_encoder.input_image_size = (size, size)
        sam.prompt_encoder.image_embedding_size = (grid, grid)
    return sam


def _sized_like(weights: dict[str, torch.Tensor]) -> Sam:
    _, grid, _, width = weights["image_encoder.pos_embed"].shape
    depth = sum(name.endswith("attn.rel_pos_h") for name in weights)
    tables = [weights[f"image_encoder.blocks.{block}.attn.rel_pos_h"] for block in range(depth)]
    spanning = [block for block, table in enumerate(tables) if len(table) == 2 * grid - 1]
    return _build_sam(width, depth, width // tables[0].shape[1], spanning)


def _read_weights(checkpoint: str) -> dict[str, torch.Tensor]:
    if not checkpoint.endswith(".safetensors"):
        return torch.load(checkpoint, map_location="cpu", weights_only=True)
    return {_metas_name(name): tensor for name, tensor in load_file(checkpoint).items()}


def _metas_name(name: str) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name
