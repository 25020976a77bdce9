"""The stages before training, which a study and a search both need. Ray must be connected."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cube_ray.config import Encoder, Segmentation
from cube_ray.pipeline.embed import embed_missing
from cube_ray.pipeline.groundwork import Groundwork
from cube_ray.pipeline.prepare import prepare_inputs
from cube_ray.pipeline.segment import segment_images
from cube_ray.pipeline.trials import Trial
from cube_ray.store.node_cache import drop_vectors

SECONDS_TO_TIDY = 30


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


@contextmanager
def tidying_nodes() -> Iterator[None]:
    """Afterwards, remove each node's copy of the vectors, which can be tens of gigabytes."""
    yield
    drop = ray.remote(num_cpus=0, max_retries=0)(drop_vectors)
    here = ray.get_runtime_context().get_node_id()
    others = (n["NodeID"] for n in ray.nodes() if n["Alive"] and n["NodeID"] != here)
    places = (NodeAffinitySchedulingStrategy(node, soft=False) for node in others)
    dropping = [drop.options(scheduling_strategy=place).remote() for place in places]
    drop_vectors()
    with suppress(ray.exceptions.RayError):  # a node that has gone took its files with it
        ray.get(dropping, timeout=SECONDS_TO_TIDY)
