"""`segment` and `embed`: one stage on a folder of images, to a folder of plain parquet."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from cube_ray import files
from cube_ray.config import Embedding, Encoder, Segmentation
from cube_ray.config.base import resolve_location
from cube_ray.config.vision import View
from cube_ray.data.listing import find_images
from cube_ray.errors import InputError
from cube_ray.pipeline import inputs
from cube_ray.pipeline.groundwork import ImageWork
from cube_ray.pipeline.inventory import Image, Inventory
from cube_ray.pipeline.progress import say
from cube_ray.pipeline.repair import repairing
from cube_ray.pipeline.session import ray_session, temporary_log_folder
from cube_ray.pipeline.sources import Embeddings, Segments, Source
from cube_ray.store.keys import Inputs, differences, key_of
from cube_ray.store.tables import ImageTable, Row, read_shard_record


def export_segments(images: str, out: str, settings: Segmentation) -> None:
    """Columns: image, digest, labels (16-bit PNG) and painted (PNG)."""
    inventory = Inventory(None)
    described = {**inputs.of_segments(settings, inventory), "fill": settings.fill}
    table = _open(out, described)
    if missing := _to_compute(table, images, inventory):
        with _connected(images, table, [settings.checkpoint]):
            from cube_ray.pipeline.segment import segment_images

            segment_images(settings, table, missing, painted=True)
        table.remove_doubles()
    say(f"Segments: {table.folder}")


def export_embeddings(
    images: str,
    out: str,
    encoder: Encoder,
    view: View,
    settings: Embedding,
    segmentation: Segmentation,
) -> None:
    """Columns: image, digest and embedding."""
    inventory = Inventory(None)
    source = Source(encoder, view)
    table = _open(out, inputs.of_embeddings(source, settings, segmentation, inventory))
    if missing := _to_compute(table, images, inventory):
        with _connected(images, table, [segmentation.checkpoint, *encoder.local_files.values()]):
            from cube_ray.pipeline.embed import embed_images
            from cube_ray.pipeline.prepare import prepare_inputs
            from cube_ray.pipeline.segment import segment_images

            segments = None
            if source.is_painted:
                prepare_inputs([], [encoder])
                # Beside the output, not in it, where they would be read as part of it.
                described = inputs.of_segments(segmentation, inventory)
                key = key_of(described)
                labels = ImageTable("", key, described, f"{table.folder}.segments/{key}")
                segments = Segments(labels, segmentation)
                segment_images(segmentation, labels, ImageWork(segments, tuple(missing)).missing)
            embed_images([(Embeddings(table, source, settings, segments), missing)])
        table.remove_doubles()
    say(f"Embeddings: {table.folder}")


def _connected(
    images: str, table: ImageTable, weights: Sequence[str | None]
) -> AbstractContextManager[None]:
    reads = [resolve_location(images), *filter(None, weights)]
    return ray_session(temporary_log_folder(), reads, [table.folder])


def _open(out: str, described: Inputs) -> ImageTable:
    table = ImageTable("", key_of(described), described, resolve_location(out))
    if files.filesystem(table.folder).isfile(table.folder):
        raise InputError(f"{table.folder} is a file. Name a folder for the output.")
    for shard in table.shards():
        record = read_shard_record(shard)
        if not record and not files.list_files(shard):  # another run has just rewritten it
            continue
        changes = differences(record["inputs"], described) if record else ["not from this command"]
        if changes:
            raise InputError(
                f"{shard} holds other results ({', '.join(changes)}), which would be mixed with "
                "these. Choose another output folder, or delete that file."
            )
    return table


def _to_compute(table: ImageTable, folder: str, inventory: Inventory) -> list[Image]:
    images = inventory.images(find_images(resolve_location(folder)))
    return repairing(lambda: _missing(table, images))


def _missing(table: ImageTable, images: Mapping[str, Image]) -> list[Image]:
    """Also drops the rows of changed and renamed images, so that none appears twice."""
    stored, present = table.index(), {image.digest for image in images.values()}
    others = set(stored) - {image.row for image in images.values()}
    if stale := {row for row in others if row.image in images or row.digest in present}:
        _drop(table, stale)
    if kept := len(others - stale):
        say(f"Note: {table.folder} also holds {kept:,} images that are not in this folder.")
    missing = [image for image in images.values() if image.row not in stored]
    say(f"{len(images):,} images, {len(missing):,} to compute")
    return missing


def _drop(table: ImageTable, stale: set[Row]) -> None:
    table.drop(stale)
    if holders := sorted({shard for row, shard in table.index().items() if row in stale}):
        raise InputError(
            f"{holders[0]} holds results of images that have changed or been renamed, which would "
            "be mixed with the new ones. Move it out of the output folder."
        )
