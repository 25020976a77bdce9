"""The stages before training, which a study and a search both need. Ray must be connected."""

from collections.abc import Sequence
from typing import Literal

from cube_ray.config import Encoder, Segmentation
from cube_ray.pipeline.embed import embed_missing
from cube_ray.pipeline.groundwork import Groundwork
from cube_ray.pipeline.prepare import prepare_inputs
from cube_ray.pipeline.segment import segment_images
from cube_ray.pipeline.trials import Trial


def lay_groundwork(
    groundwork: Groundwork,
    trials: Sequence[Trial],
    until: Literal["prepare", "segment", "embed"] = "embed",
) -> None:
    segments = [work for work in groundwork.segments if work.missing]
    models: list[Encoder | Segmentation] = [work.of.settings for work in segments]
    models += [work.of.source.encoder for work in groundwork.embeddings if work.missing]
    loaded_next = 0 if until == "prepare" else 1  # which shows its faults in any case
    prepare_inputs(groundwork.missing_members, list(dict.fromkeys(models))[loaded_next:], trials)
    for work in segments if until != "prepare" else ():
        segment_images(work.of.settings, work.of.table, work.missing)
    if until == "embed":
        embed_missing(groundwork.embeddings)
