"""Settings of a decoder and its schedule."""

from typing import Annotated, Literal

from pydantic import Field

from cube_ray.config.base import Count, Number, Precision, Settings


class Training(Settings):
    epochs: Count = 50
    """Passes over the training images. The last one is reported."""
    learning_rate: Annotated[Number, Field(gt=0)] = 1e-4
    """Of AdamW."""
    weight_decay: Annotated[Number, Field(ge=0)] = 1e-4
    """Of AdamW."""
    batch_size: Annotated[Count, Field(ge=2)] = 1024
    """The last, short batch is kept."""
    dropout: Annotated[Number, Field(ge=0, lt=1)] = 0.3
    """In the residual branch of `mlp`."""
    similarity: Literal["dot", "cosine"] = "dot"
    """In the loss. `dot` normalises the target alone; `cosine` the decoder's output too."""
    logit_scale: Annotated[Number, Field(gt=0)] | None = None
    """A fixed factor on the similarities in the loss. Default: learned."""
    patience: Count | None = None
    """Stop once the training loss has stalled for this many epochs. Default: never."""
    projector: tuple[Count, ...] = (512,)
    """Widths of the colour projector's hidden layers."""
    projector_weight: Annotated[Number, Field(ge=0)] = 1.0
    """Weight of the colour loss. 0 removes the projector."""
    precision: Precision = "auto"
    """`auto` is bfloat16 where the hardware has it, otherwise float32."""
    workers: Annotated[Count, Field(le=64)] = 1
    """Above 1, Ray Train divides each batch between this many GPUs or CPU processes."""
