"""Commands that take a folder of images."""

from cube_ray.cli.options import Overrides
from cube_ray.config import build_settings
from cube_ray.config.vision import EmbedCommand, Segmentation, SegmentCommand, View


def segment(images: str, out: str, /, *, overrides: Overrides = None) -> None:
    """Segment images with SAM, to parquet: image, labels (16-bit PNG) and painted (PNG).

    Parameters
    ----------
    images
        A folder or s3:// prefix of images.
    out
        A folder or s3:// prefix. Images that it already holds are skipped.
    """
    settings = build_settings(SegmentCommand, {}, _in_full(overrides))
    from cube_ray.pipeline.export import export_segments

    export_segments(images, out, settings.segmentation)


def embed(
    images: str,
    out: str,
    /,
    *,
    encoder: str = "RN50",
    view: View = "plain",
    overrides: Overrides = None,
) -> None:
    """Embed images with an OpenCLIP encoder, to parquet: image and embedding (of unit length).

    Parameters
    ----------
    images
        A folder or s3:// prefix of images.
    out
        A folder or s3:// prefix. Images that it already holds are skipped.
    encoder
        One of the paper's, or ARCHITECTURE:WEIGHTS for any that OpenCLIP knows.
    view
        What the encoder is shown. `colour` and `grey` run SAM first.
    """
    architecture, _, weights = encoder.partition(":")
    given = {"encoder": {"architecture": architecture, "weights": weights or None}}
    settings = build_settings(EmbedCommand, given, overrides or (), source="embed")
    from cube_ray.pipeline.export import export_embeddings

    export_embeddings(
        images, out, settings.encoder, view, settings.embedding, settings.segmentation
    )


def _in_full(overrides: list[str] | None) -> list[str]:
    """`segment` has only one group of settings, so its name may be left out."""
    return [
        f"segmentation.{each}" if each.partition("=")[0] in Segmentation.model_fields else each
        for each in overrides or ()
    ]
