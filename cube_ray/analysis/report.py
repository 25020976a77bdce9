"""From predictions to every file of a study's report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from cube_ray.analysis import per_image, wording
from cube_ray.analysis.chapters import NOT_AVERAGED, build_chapter, count_missing
from cube_ray.analysis.exhibits import Figure, Table
from cube_ray.analysis.figures.files import figure_files
from cube_ray.analysis.inputs import DatasetFacts, Prediction, Provenance
from cube_ray.analysis.page import render_page
from cube_ray.analysis.results import IDENTITY, name_arms, select, tabulate
from cube_ray.analysis.table_formats import table_files, to_terminal
from cube_ray.analysis.trials import score_predictions
from cube_ray.config import Study
from cube_ray.config.axes import Labels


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
    """Score `predictions`, which are read once. The same predictions give the same files.

    Where the study has axes, `facts` are those of its first arm.
    """
    arms = study.arms
    labels = [arm.labels for arm in arms]
    trials = score_predictions(predictions, facts, labels[0])
    results = tabulate(trials, {name: each.simulated for name, each in facts.items()}, labels)
    chapters = [
        build_chapter(study, arms, name, each, select(results, dataset=name), trials)
        for name, each in facts.items()
    ]
    missing, named = _missing_trials(results, labels), name_arms(results, labels)
    files = {
        "results.csv": named.to_csv(index=False, lineterminator="\n").encode(),
        "results.parquet": named.to_parquet(index=False),
        "predictions.parquet": per_image.predictions_parquet(results, trials, labels),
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
        summary.append(Text(count_missing(results), style="bold red"))
    files["report.html"] = render_page(study, chapters, missing, provenance, files)
    return Report(files, named.reset_index(drop=True), summary)


def _missing_trials(results: pd.DataFrame, arms: Sequence[Labels]) -> Table | None:
    rows = select(results, status="missing")
    if rows.empty:
        return None
    data, axes = name_arms(rows[[*IDENTITY, "reason", "simulated"]], arms), dict(arms[0])
    return Table(
        name="missing_trials",
        title="Trials without a result",
        caption=NOT_AVERAGED,
        simulated=bool(rows["simulated"].any()),
        data=data,
        columns=[
            wording.label_column(key if key in axes else key.replace("_", " ").capitalize(), key)
            for key in data.columns.drop("simulated")
        ],
    )
