"""What must be in the store before some trials can run."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from cube_ray.pipeline.inventory import Image
from cube_ray.pipeline.materials import Material, Member
from cube_ray.pipeline.sources import Embeddings, Segments
from cube_ray.pipeline.trials import Trial
from cube_ray.store.layout import Store
from cube_ray.store.tables import by_digest

Kind = TypeVar("Kind", Segments, Embeddings)


@dataclass(frozen=True)
class ImageWork(Generic[Kind]):
    of: Kind
    images: tuple[Image, ...]  # of distinct content

    @cached_property
    def missing(self) -> list[Image]:
        stored = by_digest(self.of.table.index())
        return [image for image in self.images if image.digest not in stored]


@dataclass(frozen=True)
class Groundwork:
    members: list[Member]
    missing_members: list[Member]
    segments: list[ImageWork[Segments]]
    embeddings: list[ImageWork[Embeddings]]

    @property
    def is_done(self) -> bool:
        return not self.missing_members and not self._unfinished

    def remove_doubles(self) -> None:
        """Once the work is done: another run may have done some of it too."""
        for work in self._unfinished:
            work.of.table.remove_doubles()

    @property
    def _unfinished(self) -> list[ImageWork]:
        works: list[ImageWork] = [*self.segments, *self.embeddings]
        return [work for work in works if work.missing]


def groundwork_for(trials: Iterable[Trial], store: Store) -> Groundwork:
    uses = {
        (each.table.key, trial.material): each
        for trial in trials
        for level in trial.targets
        for each in level
    }
    embedded = [(each, material) for (_, material), each in uses.items()]
    segmented = [(each.segments, material) for each, material in embedded if each.segments]
    materials = dict.fromkeys(material for _, material in embedded)
    members = list({m.signals.key: m for each in materials for m in each.members.values()}.values())
    missing = [member for member in members if not store.has(member.signals)]
    return Groundwork(members, missing, _by_table(segmented), _by_table(embedded))


def _by_table(uses: Iterable[tuple[Kind, Material]]) -> list[ImageWork[Kind]]:
    tables: dict[str, tuple[Kind, dict[Material, None]]] = {}
    for kind, material in uses:
        tables.setdefault(kind.table.key, (kind, {}))[1][material] = None
    return [
        ImageWork(kind, tuple({i.digest: i for each in materials for i in each.images}.values()))
        for kind, materials in tables.values()
    ]
