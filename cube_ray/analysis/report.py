"""From predictions to every file of a study's report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from cube_ray.analysis import comparisons, per_image, wording
from cube_ray.analysis.exhibits import SIMULATED, Figure, Section, Table
from cube_ray.analysis.experiments.colour import colour_section
from cube_ray.analysis.experiments.encoders import encoders_section
from cube_ray.analysis.experiments.examples import examples_section
from cube_ray.analysis.experiments.objects import objects_section
from cube_ray.analysis.experiments.time_course import time_section
from cube_ray.analysis.figures.style import figure_files
from cube_ray.analysis.inputs import DatasetFacts, Prediction, Provenance
from cube_ray.analysis.page import Chapter, render_page
from cube_ray.analysis.results import IDENTITY, Evidence, select, tabulate
from cube_ray.analysis.table_formats import table_files, to_terminal
from cube_ray.analysis.trials import Trial, score_predictions
from cube_ray.config import Study

SECTIONS: dict[str, Sequence[Callable[[Evidence], Section]]] = {
    "objects": (objects_section, encoders_section),
    "colour": (colour_section, examples_section),
    "time": (time_section,),
}
NOT_AVERAGED = "Means and tests that need a missing trial are left empty."


@dataclass(frozen=True)
class Report:
    files: dict[str, bytes]  # by path within the report's folder
    results: pd.DataFrame  # as in results.csv
    summary: list[RenderableType]  # the main tables, for the terminal


def build_report(
    study: Study,
    predictions: Iterable[Prediction],
    facts: Mapping[str, DatasetFacts],
    provenance: Provenance,
) -> Report:
    """Score `predictions`, which are read once. The same predictions give the same files."""
    trials = score_predictions(predictions, facts)
    results = tabulate(trials, {name: each.simulated for name, each in facts.items()})
    chapters = [_chapter(study, name, each, results, trials) for name, each in facts.items()]
    missing = _missing_trials(results)
    files = {
        "results.csv": results.to_csv(index=False, lineterminator="\n").encode(),
        "results.parquet": results.to_parquet(index=False),
        "predictions.parquet": per_image.predictions_parquet(results, trials),
        "labels.parquet": per_image.labels_parquet(facts),
    }
    summary: list[RenderableType] = []
    for section in (section for chapter in chapters for section in chapter.sections):
        for exhibit in section.exhibits:
            files |= figure_files(exhibit) if isinstance(exhibit, Figure) else table_files(exhibit)
            if isinstance(exhibit, Table) and exhibit.gist:
                summary.append(to_terminal(exhibit))
    if missing:
        files |= table_files(missing)
        summary.append(Text(_count_missing(results), style="bold red"))
    files["report.html"] = render_page(study, chapters, missing, provenance, files)
    return Report(files, results.reset_index(drop=True), summary)


def _chapter(
    study: Study, dataset: str, facts: DatasetFacts, results: pd.DataFrame, trials: Sequence[Trial]
) -> Chapter:
    results = select(results, dataset=dataset)
    sections = []
    for experiment, builders in SECTIONS.items():
        if len(rows := select(results, experiment=experiment)):
            evidence = Evidence(study, dataset, facts, rows, trials)
            sections += [_marked(build(evidence), evidence) for build in builders]
    participants = results["participant"].nunique()
    cautions = [
        f"{SIMULATED}: these numbers say nothing about the brain." if facts.simulated else "",
        _count_missing(results),
        comparisons.too_few(participants) if participants else "There are no results.",
    ]
    return Chapter(dataset, facts, [each for each in cautions if each], sections)


def _marked(section: Section, evidence: Evidence) -> Section:
    """Each exhibit is copied out on its own, so each says what it was made from."""
    incomplete = (evidence.results["status"] != "ok").any()
    exhibits = [
        replace(
            exhibit,
            name=f"{exhibit.name}-{evidence.dataset}",
            title=f"{exhibit.title}, {evidence.dataset}",
            caption=wording.sentences(exhibit.caption, NOT_AVERAGED if incomplete else ""),
            simulated=evidence.facts.simulated,
        )
        for exhibit in section.exhibits
    ]
    return replace(section, exhibits=exhibits)


def _count_missing(results: pd.DataFrame) -> str:
    missing = len(select(results, status="missing"))
    if not missing:
        return ""
    return (
        f"No result for {missing:,} of {wording.count(len(results), 'trial')}, listed in "
        f"tables/missing_trials.csv. {NOT_AVERAGED}"
    )


def _missing_trials(results: pd.DataFrame) -> Table | None:
    rows = select(results, status="missing")
    if rows.empty:
        return None
    shown = [*IDENTITY, "reason"]
    return Table(
        name="missing_trials",
        title="Trials without a result",
        caption=NOT_AVERAGED,
        simulated=bool(rows["simulated"].any()),
        data=rows[[*shown, "simulated"]],
        columns=[wording.label_column(key.replace("_", " ").capitalize(), key) for key in shown],
    )
