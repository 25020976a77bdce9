"""One data set's part of the report: which sections it has, and what each was made from."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd

from cube_ray.analysis import comparisons, recipes, wording
from cube_ray.analysis.exhibits import SIMULATED, Chapter, Section
from cube_ray.analysis.experiments.axes import axes_section
from cube_ray.analysis.experiments.choices import choices_by_arm, choices_section
from cube_ray.analysis.experiments.colour import colour_section
from cube_ray.analysis.experiments.encoders import encoders_section
from cube_ray.analysis.experiments.examples import examples_section
from cube_ray.analysis.experiments.objects import objects_section
from cube_ray.analysis.experiments.time_course import time_section
from cube_ray.analysis.inputs import DatasetFacts
from cube_ray.analysis.results import Evidence, select
from cube_ray.analysis.trials import Trial
from cube_ray.config import Study
from cube_ray.config.study import Arm

SECTIONS: dict[str, Sequence[Callable[[Evidence], Section]]] = {
    "objects": (objects_section, encoders_section),
    "colour": (colour_section, examples_section),
    "time": (time_section,),
}
NOT_AVERAGED = "Means and tests that need a missing trial are left empty."


def build_chapter(
    study: Study,
    arms: Sequence[Arm],
    dataset: str,
    facts: DatasetFacts,
    results: pd.DataFrame,
    trials: Sequence[Trial],
) -> Chapter:
    def by_experiment(rows: pd.DataFrame, of: Study, recipe: str) -> dict[str, Evidence]:
        found = {name: select(rows, experiment=name) for name in SECTIONS}
        return {
            name: Evidence(of, dataset, facts, each, trials, is_papers_recipe=not recipe)
            for name, each in found.items()
            if len(each)
        }

    def marked(section: Section, remark: str, scope: str = "") -> Section:
        """Each exhibit is copied out on its own, so each says what it was made from."""
        exhibits = [
            replace(
                exhibit,
                name=f"{exhibit.name}-{dataset}",
                title=f"{exhibit.title}, {dataset}",
                caption=wording.sentences(scope, exhibit.scope, exhibit.caption, remark),
                simulated=facts.simulated,
                scope=wording.sentences(scope, exhibit.scope),
            )
            for exhibit in section.exhibits
        ]
        return replace(section, exhibits=exhibits)

    first, sections = arms[0], []
    choices = choices_by_arm(study.chosen, dataset, results, [arm.labels for arm in arms])
    if first.labels and len(results):
        chosen = [choice for of_arm in choices.values() for choice in of_arm]
        only_some = "" if all(choices.values()) else ", in the arms that the table of choices lists"
        shared = recipes.describe([arm.study for arm in arms], chosen, only_some)
        section = axes_section(by_experiment(results, study, shared), arms)
        sections.append(marked(section, _if_incomplete(results), shared))
    if any(choices.values()):
        sections.append(marked(choices_section(choices), ""))
    recipe = recipes.describe([first.study], choices[first.labels])
    only = f"First arm only: {wording.arm(first.labels)}." if first.labels else ""
    scope = wording.sentences(only, recipe)
    for name, evidence in by_experiment(select(results, arm=0), first.study, recipe).items():
        remark = _if_incomplete(evidence.results)
        sections += [marked(build(evidence), remark, scope) for build in SECTIONS[name]]
    participants = results["participant"].nunique()
    cautions = [
        f"{SIMULATED}: these numbers say nothing about the brain." if facts.simulated else "",
        f"{scope} This holds for all findings but those on the axes." if only else scope,
        count_missing(results),
        comparisons.too_few(participants) if participants else "There are no results.",
    ]
    return Chapter(dataset, facts.notes, [each for each in cautions if each], sections)


def count_missing(results: pd.DataFrame) -> str:
    missing = len(select(results, status="missing"))
    if not missing:
        return ""
    return (
        f"No result for {missing:,} of {wording.count(len(results), 'trial')}, listed in "
        f"tables/missing_trials.csv. {NOT_AVERAGED}"
    )


def _if_incomplete(results: pd.DataFrame) -> str:
    return NOT_AVERAGED if (results["status"] != "ok").any() else ""
