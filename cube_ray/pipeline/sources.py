"""What encoders are shown and what is read from them, and the tables in which that is stored."""

from dataclasses import dataclass
from typing import NamedTuple

from cube_ray.config import Embedding, Encoder, Segmentation
from cube_ray.config.recipe import Target
from cube_ray.config.towers import tower_of
from cube_ray.config.vision import SEGMENT_VIEWS, Readout, View
from cube_ray.pipeline.inventory import Image
from cube_ray.store.tables import ImageTable


class Source(NamedTuple):
    """One kind of vector that is made for every image."""

    encoder: Encoder
    view: View
    blur: int = 1  # a kernel, over the whole view
    readout: Readout = Readout()

    @property
    def is_painted(self) -> bool:
        return self.view in SEGMENT_VIEWS

    @property
    def name(self) -> str:
        layer, grid = self.readout
        words = [self.encoder.name, self.view, f"blur{self.blur}" if self.blur > 1 else ""]
        words += [f"layer{layer}", "grid" if grid else "mean"] if layer else []
        return "_".join(filter(None, words))

    @property
    def bytes_an_image(self) -> int:
        tower = tower_of(self.encoder.architecture)
        patches, channels = (
            tower.layer(self.readout.layer) if self.readout.layer else (1, tower.width)
        )
        return 2 * patches * channels if self.readout.grid else 4 * channels


def sources_for(target: Target, encoder: Encoder, view: View) -> tuple[Source, ...]:
    """What `target` needs of one view."""
    if target.kind == "blur_mix":
        return tuple(Source(encoder, view, kernel) for kernel in target.blurs)
    readout = Readout(target.layer_of(encoder.name), target.kind == "patch_grid")
    return (Source(encoder, view, readout=readout),)


@dataclass(frozen=True)
class Segments:
    table: ImageTable
    settings: Segmentation


@dataclass(frozen=True)
class Embeddings:
    table: ImageTable
    source: Source
    settings: Embedding
    segments: Segments | None  # if the view is painted from them


@dataclass(frozen=True)
class Request:
    """The vectors that one image lacks."""

    image: Image
    sources: tuple[Source, ...]
    labels_shard: str | None  # where its segments are
