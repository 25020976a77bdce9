"""Settings of the segmenter and the image encoders."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cube_ray.config.base import Count, Location, Name, Precision, Settings, Share, nearest
from cube_ray.config.towers import is_own_architecture, tower_of

View = Literal["plain", "fovea45", "fovea51", "fovea57", "colour", "grey"]
FOVEATED_VIEWS: tuple[View, ...] = ("fovea45", "fovea51", "fovea57")
SEGMENT_VIEWS: tuple[View, ...] = ("colour", "grey")
SamModel = Literal["vit_b", "vit_l", "vit_h", "custom"]
Fill = Literal["mean", "median"]

PAPER_ENCODERS = {
    "RN50": "openai",
    "RN101": "openai",
    "ViT-B-32": "laion2b_s34b_b79k",
    "ViT-B-16": "laion2b_s34b_b88k",
    "ViT-L-14": "laion2b_s32b_b82k",
    "coca_ViT-B-32": "mscoco_finetuned_laion2b_s13b_b90k",
    "coca_ViT-L-14": "mscoco_finetuned_laion2b_s13b_b90k",
}


class Readout(NamedTuple):
    """What is taken from an encoder: by default its embedding, otherwise a layer's patches."""

    layer: int | None = None
    grid: bool = False  # all of the patches, and not their mean


class Segmentation(Settings):
    model: SamModel = "vit_h"
    """The size of SAM. `custom` takes the encoder's width and depth from `checkpoint`."""
    checkpoint: Location | None = None
    """Meta's `.pth` or the hub's `.safetensors`. Default: downloaded from the hub."""
    points_per_side: Annotated[Count, Field(le=128)] = 64
    """Prompts along each side of the grid."""
    input_size: Annotated[Count, Field(ge=64, le=1024, multiple_of=16)] = 1024
    """SAM's input in pixels. Smaller is faster and cruder."""
    iou_threshold: Share = 0.88
    """A mask's predicted IoU must exceed this."""
    stability_threshold: Share = 0.92
    """A mask's stability score must reach this."""
    overlap_threshold: Share = 0.7
    """A mask is dropped if its box overlaps a better mask's by more than this."""
    fill: Fill = "mean"
    """How a segment's colour comes from its pixels."""
    precision: Precision = "float32"
    """`bfloat16` is faster where it is native, and changes a few masks."""

    @model_validator(mode="after")
    def _check_custom(self) -> "Segmentation":
        if self.model == "custom" and not self.checkpoint:
            raise ValueError("`model: custom` needs a `checkpoint`")
        return self


class Embedding(Settings):
    precision: Precision = "auto"
    """`auto` is bfloat16 where the hardware has it, otherwise float32."""


def _spell_out(given: Any) -> Any:
    """Expand `RN50` and `ViT-H-14:laion2b_s32b_b79k`, and fill in what a mapping leaves out."""
    if isinstance(given, str):
        architecture, _, weights = given.partition(":")
        given = {"architecture": architecture, "weights": weights or None}
        if weights and PAPER_ENCODERS.get(architecture, weights) != weights:
            given["name"] = f"{architecture}.{weights}"  # never mistaken for the paper's
    if not isinstance(given, dict) or not isinstance(given.get("architecture"), str):
        return given
    architecture = given["architecture"]
    given = {"name": Path(architecture).name.removesuffix(".json")} | given
    if given.get("weights") or given.get("checkpoint") or is_own_architecture(architecture):
        return given
    if architecture not in PAPER_ENCODERS:
        raise ValueError(
            f"`{architecture}` is not one of the paper's encoders; "
            f"{nearest(architecture, PAPER_ENCODERS)} For any other that OpenCLIP knows, "
            "name its weights too, as in `ViT-H-14:laion2b_s32b_b79k`"
        )
    return given | {"weights": PAPER_ENCODERS[architecture]}


class Encoder(Settings):
    name: Name
    """What results call it. Default: the architecture."""
    architecture: str
    """An OpenCLIP model name, or a `.json` file like those of OpenCLIP, with a `checkpoint`."""
    weights: str | None = None
    """An OpenCLIP pretrained tag. Default: the paper's."""
    checkpoint: Location | None = None
    """A local file to load instead. `weights` then says what it was copied or tuned from."""

    @property
    def local_files(self) -> dict[str, str]:
        """By setting."""
        own = {"architecture": self.architecture} if is_own_architecture(self.architecture) else {}
        return own | ({"checkpoint": self.checkpoint} if self.checkpoint else {})


def _check_architecture(encoder: Encoder) -> Encoder:
    tower_of(encoder.architecture)
    if is_own_architecture(encoder.architecture) and (encoder.weights or not encoder.checkpoint):
        raise ValueError(f"{encoder.architecture} needs a `checkpoint`, and has no `weights`")
    return encoder


NamedEncoder = Annotated[Encoder, BeforeValidator(_spell_out), AfterValidator(_check_architecture)]


class SegmentCommand(Settings):
    segmentation: Segmentation = Segmentation()


class EmbedCommand(SegmentCommand):
    encoder: NamedEncoder
    embedding: Embedding = Embedding()
