"""The sizes of OpenCLIP's image towers, from its own files. Importing it would take seconds."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from cube_ray.config.base import nearest

TYPICAL_LAYER, TYPICAL_WEIGHTS = (256, 1024), 500_000_000


@dataclass(frozen=True)
class Tower:
    width: int  # of the embedding
    layers: tuple[tuple[int, int], ...] | None  # patches and channels; None if only timm knows
    weights: int = TYPICAL_WEIGHTS  # roughly how many

    def layer(self, number: int) -> tuple[int, int]:
        return self.layers[number - 1] if self.layers else TYPICAL_LAYER


def is_own_architecture(architecture: str) -> bool:
    return architecture.endswith(".json")


def tower_of(architecture: str) -> Tower:
    """Raises ValueError if there is no such architecture."""
    known = _shipped()
    if not is_own_architecture(architecture) and architecture not in known:
        raise ValueError(f"OpenCLIP has no `{architecture}`; {nearest(architecture, known)}")
    try:
        return _measure(json.loads(known.get(architecture, Path(architecture)).read_bytes()))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"cannot read {architecture} as an OpenCLIP model config ({error})"
        ) from None


@cache
def _shipped() -> dict[str, Path]:
    folder = distribution("open-clip-torch").locate_file("open_clip/model_configs")
    return {file.stem: file for file in Path(str(folder)).glob("*.json")}


def _measure(model: dict) -> Tower:
    vision = {"image_size": 224, "layers": 12, "width": 768, "patch_size": 16} | model["vision_cfg"]
    if vision.get("timm_model_name"):
        return Tower(model["embed_dim"], None)
    size, width = vision["image_size"], vision["width"]
    if isinstance(vision["layers"], list):  # a ResNet: each stage halves the side
        layers = [((size // 4 >> stage) ** 2, 4 * width << stage) for stage in range(4)]
        blocks = sum(count * (width << stage) ** 2 for stage, count in enumerate(vision["layers"]))
        weights = 17 * blocks + 4 * (32 * width) ** 2
    else:
        layers = [((size // vision["patch_size"]) ** 2, width)] * vision["layers"]
        weights = int((4 + 2 * vision.get("mlp_ratio", 4)) * width**2 * len(layers))
    return Tower(model["embed_dim"], tuple(layers), weights)
