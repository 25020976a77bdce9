"""A trial: one decoder, trained and then applied to one participant's test recordings."""

from dataclasses import dataclass

from cube_ray.config import Study
from cube_ray.config.recipe import Recipe
from cube_ray.decoding.own_code import OwnCode
from cube_ray.pipeline.grid import Cell
from cube_ray.pipeline.materials import HeldOut, Material
from cube_ray.pipeline.sources import Embeddings
from cube_ray.store.units import Unit


@dataclass(frozen=True, eq=False)
class Trial:
    cell: Cell
    study: Study  # as it is for this arm and fold
    recipe: Recipe
    code: OwnCode | None  # of the user's own network
    material: Material
    trained_on: tuple[str, ...]  # participants
    targets: tuple[tuple[Embeddings, ...], ...]  # for each level of the blur prior, or the only one
    projects: bool
    held_out: HeldOut | None  # for a decoder that chooses something by itself
    decoder: Unit
    checkpoint: Unit
    predictions: Unit  # apart from the decoder, so that a changed test image trains nothing

    @property
    def gallery(self) -> tuple[Embeddings, ...]:
        return self.targets[len(self.targets) // 2]

    @property
    def signals(self) -> list[str]:
        """The keys of the participants that it trains on."""
        return self.decoder.inputs["training recordings"]

    @property
    def samples(self) -> int:
        return sum(len(self.material.members[name].train) for name in self.trained_on)

    @property
    def inputs(self) -> int:
        """Values in one sample's signals."""
        start, stop = self.cell.samples
        return len(self.material.cohort.channels) * (stop - start)

    @property
    def team_size(self) -> int:
        """How many workers train it together."""
        return self.recipe.training.workers
