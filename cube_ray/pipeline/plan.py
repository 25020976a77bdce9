"""From a study to its units of work. Planning checks every input, and needs no Ray and no torch."""

from dataclasses import dataclass, replace
from functools import cached_property

from cube_ray.analysis.inputs import Condition
from cube_ray.config import Study
from cube_ray.config.vision import SEGMENT_VIEWS
from cube_ray.data.cohort import Cohort
from cube_ray.data.survey import survey
from cube_ray.errors import InputError, Problems
from cube_ray.pipeline import grid, inputs
from cube_ray.pipeline.grid import Cell, Source
from cube_ray.pipeline.inventory import Image, Inventory
from cube_ray.pipeline.trials import Material, Member, Trial, gather_material, plan_trial
from cube_ray.store.layout import Store
from cube_ray.store.tables import ImageTable, by_digest

MOST_ROWS = 200_000  # of results; the paper has about 4,000


@dataclass(frozen=True)
class ImageWork:
    table: ImageTable
    images: tuple[Image, ...]  # of distinct content

    @cached_property
    def missing(self) -> list[Image]:
        stored = by_digest(self.table.index())
        return [image for image in self.images if image.digest not in stored]


@dataclass(frozen=True)
class Plan:
    study: Study
    store: Store
    materials: dict[str, Material]  # by data set
    segments: ImageWork | None
    embeddings: dict[Source, ImageWork]
    trials: dict[Cell, Trial]
    conditions: dict[Condition, tuple[Cell, ...]]

    @property
    def missing_participants(self) -> list[Member]:
        members = {m.signals.key: m for of in self.materials.values() for m in of.members.values()}
        return [member for member in members.values() if not self.store.has(member.signals)]

    @property
    def missing_trials(self) -> list[Trial]:
        distinct = {trial.predictions.key: trial for trial in self.trials.values()}
        has = self.store.has
        return [t for t in distinct.values() if not (has(t.decoder) and has(t.predictions))]

    @property
    def is_done(self) -> bool:
        works = [*self.embeddings.values(), *([self.segments] if self.segments else [])]
        images = any(work.missing for work in works)
        return not (self.missing_participants or images or self.missing_trials)


def make_plan(study: Study) -> Plan:
    cohorts = _survey_all(study)
    conditions: dict[Condition, tuple[Cell, ...]] = {}
    for name, cohort in cohorts.items():
        conditions |= grid.expand(study, name, cohort)
    store = Store(study.store)
    inventory = Inventory(store.digests)
    materials, problems = {}, Problems()
    for name, cohort in cohorts.items():
        with problems.gather():
            materials[name] = gather_material(name, cohort, store, inventory)
    problems.raise_any()

    cells = dict.fromkeys(cell for cells in conditions.values() for cell in cells)
    images = _images_by_source(cells, materials)
    embeddings = {
        source: ImageWork(_embedding_table(study, source, store, inventory), needed)
        for source, needed in images.items()
    }
    painted = {i.digest: i for (_, view), of in images.items() if view in SEGMENT_VIEWS for i in of}
    segments = None
    if painted:
        settings = study.segmentation
        table = store.table("segments", settings.model, inputs.of_segments(settings, inventory))
        segments = ImageWork(table, tuple(painted.values()))
    tables = {source: work.table for source, work in embeddings.items()}
    trials = {
        cell: plan_trial(study, cell, materials[cell.dataset], tables, store) for cell in cells
    }
    return Plan(study, store, materials, segments, embeddings, trials, conditions)


def _survey_all(study: Study) -> dict[str, Cohort]:
    cohorts, problems = {}, Problems()
    for name, dataset in study.datasets.items():
        with problems.gather():
            cohort = survey(name, dataset)
            omitted = grid.omissions(study, cohort)
            rows = grid.count_rows(study, cohort)
            if rows == 0:
                raise InputError(f"{name}: there is nothing to run. {' '.join(omitted)}")
            if rows > MOST_ROWS:
                raise InputError(
                    f"{name}: the grid has {rows:,} rows, and the limit is {MOST_ROWS:,}. Split "
                    "`seeds` or `encoders` over several studies; they can share a store."
                )
            cohorts[name] = replace(cohort, notes=(*cohort.notes, *omitted))
    problems.raise_any()
    return cohorts


def _images_by_source(
    cells: dict[Cell, None], materials: dict[str, Material]
) -> dict[Source, tuple[Image, ...]]:
    needed: dict[Source, dict[str, Image]] = {}
    uses = ((cell.dataset, s) for cell in cells for level in cell.part.targets for s in level)
    for dataset, source in dict.fromkeys(uses):
        needed.setdefault(source, {}).update((i.digest, i) for i in materials[dataset].images)
    return {source: tuple(images.values()) for source, images in needed.items()}


def _embedding_table(
    study: Study, source: Source, store: Store, inventory: Inventory
) -> ImageTable:
    name, view = source
    encoder = study.encoders[study.encoder_names.index(name)]
    described = inputs.of_embeddings(encoder, view, study.embedding, study.segmentation, inventory)
    return store.table("embeddings", f"{name}_{view}", described)
