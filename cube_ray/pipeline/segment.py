"""The stage that runs SAM."""

from collections.abc import Sequence
from functools import partial

from cube_ray.config import Segmentation
from cube_ray.pipeline.hardware import GB, image_workers, working_nodes
from cube_ray.pipeline.inventory import Image
from cube_ray.pipeline.shards import ShardWriter, map_shards, shard_size
from cube_ray.store.tables import ImageTable

MEMORY = {"vit_b": 2.5 * GB, "vit_l": 3.5 * GB, "vit_h": 5.5 * GB, "custom": 3.5 * GB}
GPU_SHARD = 256
CPU_SHARD_AT_FULL_SIZE = 4  # a few minutes of work, which is what a crash costs


def segment_images(
    settings: Segmentation, table: ImageTable, images: Sequence[Image], *, painted: bool = False
) -> None:
    if not images:
        return
    workers = image_workers(working_nodes(), len(images), MEMORY[settings.model])
    # Most of the cost is cells x prompts; the encoder is worth about 1,000 prompts.
    cost = (settings.input_size / 1024) ** 2 * (settings.points_per_side**2 + 1000) / 5096
    largest = GPU_SHARD if workers.gpus else max(1, int(CPU_SHARD_AT_FULL_SIZE / cost))
    size = shard_size(len(images), workers, largest)
    map_shards("Segmenting", partial(_load, settings, table, painted), images, size, workers)


def _load(settings: Segmentation, table: ImageTable, painted: bool) -> ShardWriter[Image]:
    from cube_ray.pipeline.writers import write_segments  # the driver never imports torch
    from cube_ray.vision.sam.segmenter import Segmenter

    return partial(write_segments, Segmenter.load(settings), table, painted)
