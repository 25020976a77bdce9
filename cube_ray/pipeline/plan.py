"""From a study to its units of work. Planning checks every input, and needs no Ray and no torch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cube_ray.analysis.inputs import Condition
from cube_ray.config import Dataset, Study
from cube_ray.config.study import Arm
from cube_ray.data.cohort import Cohort
from cube_ray.data.survey import survey
from cube_ray.errors import InputError, Problems
from cube_ray.pipeline import grid
from cube_ray.pipeline.folds import Choices, Fold, folds_of
from cube_ray.pipeline.grid import Cell
from cube_ray.pipeline.groundwork import Groundwork, groundwork_for
from cube_ray.pipeline.materials import Material
from cube_ray.pipeline.planner import Planner
from cube_ray.pipeline.trials import Trial
from cube_ray.store.layout import Store

MOST_ROWS = 200_000  # of results for a data set; the paper has about 4,000

Selection = tuple[str, Dataset]  # a data set's name, and which part of it an arm uses


@dataclass(frozen=True)
class Plan:
    study: Study
    store: Store
    materials: list[Material]  # the first of each name is the first arm's
    trials: dict[Cell, Trial]
    conditions: dict[Condition, tuple[Cell, ...]]

    @cached_property
    def groundwork(self) -> Groundwork:
        return groundwork_for(self.trials.values(), self.store)

    @property
    def missing_trials(self) -> list[Trial]:
        distinct = {trial.predictions.key: trial for trial in self.trials.values()}
        has = self.store.has
        return [t for t in distinct.values() if not (has(t.decoder) and has(t.predictions))]

    @property
    def is_done(self) -> bool:
        return not self.missing_trials and self.groundwork.is_done


def make_plan(study: Study, notes: Sequence[str] = ()) -> Plan:
    """`notes` are shown with those that the data gives rise to."""
    choices = Choices(study)
    planner, folds = plan_folds(study, notes)
    studies = {
        (fold.arm.labels, fold.material.name, fold.protocol, fold.participant): choices.study_for(
            fold
        )
        for fold in folds
    }
    conditions: dict[Condition, tuple[Cell, ...]] = {}
    trials: dict[Cell, Trial] = {}
    for (labels, material), arm in {(f.arm.labels, f.material): f.arm for f in folds}.items():
        rows = grid.expand(arm.study, material.name, material.cohort, labels)
        conditions |= rows
        for cell in dict.fromkeys(cell for cells in rows.values() for cell in cells):
            own = studies[labels, cell.dataset, cell.protocol, cell.participant]
            trials[cell] = planner.trial(own, cell, material)
    materials = list(dict.fromkeys(fold.material for fold in folds))
    return Plan(study, planner.store, materials, trials, conditions)


def plan_folds(study: Study, notes: Sequence[str] = ()) -> tuple[Planner, list[Fold]]:
    """Check the data, open the store, and list the folds of every arm."""
    arms = study.arms
    cohorts = _survey_all(arms, notes)
    planner, materials, problems = Planner(Store(study.store)), {}, Problems()
    for selection, cohort in cohorts.items():
        with problems.gather():
            materials[selection] = planner.material(*selection, cohort)
    problems.raise_any()
    used = ((arm, materials[each]) for arm in arms for each in arm.study.datasets.items())
    return planner, [fold for arm, material in used for fold in folds_of(arm, material)]


def _survey_all(arms: Sequence[Arm], notes: Sequence[str]) -> dict[Selection, Cohort]:
    cohorts: dict[Selection, Cohort] = {}
    rows: Counter[str] = Counter()
    problems = Problems()
    for arm in arms:
        for name, dataset in arm.study.datasets.items():
            with problems.gather():
                if (name, dataset) not in cohorts:
                    cohort = survey(name, dataset)
                    all_notes = (*cohort.notes, *grid.omissions(arm.study, cohort), *notes)
                    cohorts[name, dataset] = replace(cohort, notes=all_notes)
                rows[name] += _count_rows(arm.study, name, cohorts[name, dataset])
                if rows[name] > MOST_ROWS:
                    raise InputError(
                        f"{name}: the grid has over {MOST_ROWS:,} rows, which is the limit. Split "
                        "`seeds`, `encoders` or `axes` over studies that share a store."
                    )
        problems.raise_any()
    return cohorts


def _count_rows(study: Study, name: str, cohort: Cohort) -> int:
    if rows := grid.count_rows(study, cohort):
        return rows
    raise InputError(f"{name}: there is nothing to run. {' '.join(grid.omissions(study, cohort))}")
