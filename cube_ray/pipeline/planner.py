"""From settings to units of work. What many trials share is worked out once."""

import re
from dataclasses import replace
from functools import cache

from cube_ray.config import Dataset, Embedding, Segmentation, Study
from cube_ray.config.recipe import Recipe
from cube_ray.data.cohort import Cohort
from cube_ray.decoding.own_code import find_code
from cube_ray.pipeline import inputs
from cube_ray.pipeline.grid import Cell
from cube_ray.pipeline.inventory import Inventory
from cube_ray.pipeline.materials import Material, gather_material, hold_out
from cube_ray.pipeline.sources import Embeddings, Segments, Source, sources_for
from cube_ray.pipeline.trials import Trial
from cube_ray.pipeline.windows import in_seconds
from cube_ray.store.layout import Store


class Planner:
    def __init__(self, store: Store) -> None:
        self.store, self._inventory = store, Inventory(store.digests)
        self.held_out = cache(hold_out)
        self._embeddings, self._code = cache(self._locate_embeddings), cache(find_code)

    def trial(self, study: Study, cell: Cell, material: Material) -> Trial:
        part, tested = cell.part, material.members[cell.participant]
        recipe = _recipe(study, cell, material.cohort)
        network = recipe.network
        code = self._code(network.kind, study.modules) if network.is_own else None
        trained_on = material.trained_on(cell.protocol, cell.participant)
        members = [material.members[name] for name in trained_on]
        targets = self._targets(study, cell, recipe)
        labels = [member.train_colours for member in members]
        projects = bool(part.colour_encoder and recipe.training.projector_weight and any(labels))
        held_out = (
            self.held_out(material, trained_on, study.validation) if network.is_ridge else None
        )
        described = {
            "training recordings": [member.signals.key for member in members],
            "training images": [member.train_images for member in members],
            "colour labels": labels if projects else None,
            # Not trained on: the decoder's file carries this participant's preprocessing.
            "tested participant": tested.signals.key,
            "simulated": material.cohort.simulated,  # which its file says too
            "window": in_seconds(material.cohort, cell.samples),
            "targets": [[each.table.key for each in level] for level in targets],
            "contrastive": part.contrastive,
            **inputs.of_recipe(recipe, code, projects),
            **({"held out": held_out.digest} if held_out else {"seed": [cell.seed, part.stream]}),
        }
        name = _name(cell, material.cohort)
        decoder = self.store.unit("decoders", name, described)
        applied = {"decoder": decoder.key, "test images": tested.test_images}
        return Trial(
            *(cell, study, recipe, code, material, trained_on, targets, projects, held_out),
            decoder=decoder,
            checkpoint=self.store.beside(decoder, "checkpoints"),
            predictions=self.store.unit("predictions", name, applied),
        )

    def material(self, name: str, settings: Dataset, cohort: Cohort) -> Material:
        return gather_material(name, settings, cohort, self.store, self._inventory)

    def _targets(
        self, study: Study, cell: Cell, recipe: Recipe
    ) -> tuple[tuple[Embeddings, ...], ...]:
        encoders = dict(zip(study.encoder_names, study.encoders, strict=True))
        levels = cell.part.views(recipe.target.is_foveated)
        if recipe.network.is_ridge:  # the blur prior needs a gradient loop
            levels = (levels[len(levels) // 2],)
        return tuple(
            tuple(
                self._embeddings(source, study.embedding, study.segmentation)
                for name, view in level
                for source in sources_for(recipe.target, encoders[name], view)
            )
            for level in levels
        )

    def _locate_embeddings(
        self, source: Source, settings: Embedding, segmentation: Segmentation
    ) -> Embeddings:
        segments = None
        if source.is_painted:
            described = inputs.of_segments(segmentation, self._inventory)
            segments = Segments(
                self.store.table("segments", segmentation.model, described), segmentation
            )
        described = inputs.of_embeddings(source, settings, segmentation, self._inventory)
        return Embeddings(
            self.store.table("embeddings", source.name, described), source, settings, segments
        )


def _recipe(study: Study, cell: Cell, cohort: Cohort) -> Recipe:
    recipe = study.recipe(cell.dataset)
    is_short = recipe.network.is_ridge or cell.samples != (0, len(cohort.times))
    if is_short and recipe.training.workers > 1:  # starting a team would take longer than it does
        return replace(recipe, training=recipe.training.model_copy(update={"workers": 1}))
    return recipe


def _name(cell: Cell, cohort: Cohort) -> str:
    part, window = cell.part, in_seconds(cohort, cell.samples)
    who = (cell.dataset, cell.protocol, cell.participant)
    milliseconds = "to".join(f"{1000 * edge:.0f}" for edge in window)
    arm = (
        re.sub(r"[^\w.+]+", "-", f"{axis.rpartition('.')[2]}-{label}")[:40]
        for axis, label in cell.arm
    )
    words = (*who, part.role, part.encoder, part.colour_encoder, milliseconds, f"seed{cell.seed}")
    return "_".join(filter(None, (*words, *arm)))
