"""From predictions to every file of a study's report."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import pandas as pd
from rich.console import RenderableType

from cube_ray.analysis import per_image, table_formats
from cube_ray.analysis.exhibits import Section, Table
from cube_ray.analysis.experiments.objects import objects_section
from cube_ray.analysis.inputs import DatasetFacts, Prediction, Provenance
from cube_ray.analysis.results import Evidence, select, tabulate
from cube_ray.analysis.trials import score_predictions
from cube_ray.config import Study

SECTIONS: list[tuple[str, Callable[[Evidence], Section]]] = [("objects", objects_section)]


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
    trials = score_predictions(predictions, facts)
    results = tabulate(trials, {name: each.simulated for name, each in facts.items()})
    files = {
        "results.csv": results.to_csv(index=False, lineterminator="\n").encode(),
        "results.parquet": results.to_parquet(index=False),
        "predictions.parquet": per_image.predictions_parquet(results, trials),
        "labels.parquet": per_image.labels_parquet(facts),
    }
    summary: list[RenderableType] = []
    for dataset in facts:
        for experiment, build in SECTIONS:
            rows = select(results, dataset=dataset, experiment=experiment)
            if len(rows):
                for table in build(Evidence(study, dataset, facts[dataset], rows, trials)).exhibits:
                    assert isinstance(table, Table)
                    table = replace(
                        table, name=f"{table.name}-{dataset}", simulated=facts[dataset].simulated
                    )
                    files |= table_formats.table_files(table)
                    if table.gist:
                        summary.append(table_formats.to_terminal(table))
    return Report(files, results.reset_index(drop=True), summary)
