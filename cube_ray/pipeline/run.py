"""A whole study, stage by stage."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from cube_ray import files
from cube_ray.config import Encoder, Segmentation, Study
from cube_ray.errors import InputError, WorkFailed
from cube_ray.pipeline.overview import show_plan
from cube_ray.pipeline.plan import Plan, make_plan
from cube_ray.pipeline.progress import console, say
from cube_ray.pipeline.session import ray_session, temporary_log_folder
from cube_ray.store.damage import Damaged
from cube_ray.store.layout import Store

if TYPE_CHECKING:
    import pandas as pd

REPAIRS = 20  # each round finds at least one damaged file


def run_study(study: Study) -> "pd.DataFrame":
    """Compute what the store lacks, write the report, and return its results.

    Raises InputError before any expensive work, and WorkFailed if a result is missing at the end.
    """
    for _ in range(REPAIRS):
        try:
            return _run_once(study)
        except Damaged as error:
            say(f"{error}.")
    return _run_once(study)


def report_study(study: Study) -> "pd.DataFrame":
    """Write the report from what is stored, without Ray."""
    plan = make_plan(study)
    if not any(plan.store.has(trial.predictions) for trial in plan.trials.values()):
        why = plan.store.why_missing(plan.missing_trials[0].decoder)
        raise InputError(
            f"No result is stored for these settings ({why}). Give the `--set` options of the run, "
            "or use `cube-ray run`."
        )
    return _report(plan, {})


def _run_once(study: Study) -> "pd.DataFrame":
    plan = make_plan(study)
    show_plan(plan)
    if plan.is_done:
        return _report(plan, {})
    logs = temporary_log_folder() if files.is_remote(study.store) else f"{study.store}/logs"
    with ray_session(logs):
        failures = _compute(plan, logs)
    return _report(replace(plan, store=Store(study.store)), failures)


def _compute(plan: Plan, logs: str) -> dict[str, str]:
    from cube_ray.pipeline.embed import embed_images
    from cube_ray.pipeline.prepare import prepare_inputs
    from cube_ray.pipeline.segment import segment_images
    from cube_ray.pipeline.train import train_decoders

    study, segments = plan.study, plan.segments
    embedded = {name for (name, _), work in plan.embeddings.items() if work.missing}
    encoders = [encoder for encoder in study.encoders if encoder.name in embedded]
    models: list[Encoder | Segmentation] = [*encoders]
    if segments and segments.missing:
        models.insert(0, study.segmentation)
    prepare_inputs(plan.missing_participants, models[1:])  # the first is loaded next in any case
    if segments:
        segment_images(study.segmentation, segments.table, segments.missing)
    missing = {source: (work.table, work.missing) for source, work in plan.embeddings.items()}
    fill = study.segmentation.fill
    embed_images(encoders, study.embedding, missing, segments.table if segments else None, fill)
    return train_decoders(study, plan.materials, plan.missing_trials, f"{logs}/tune")


def _report(plan: Plan, failures: Mapping[str, str]) -> "pd.DataFrame":
    from cube_ray.pipeline.report import write_report

    report = write_report(plan, failures)
    for table in report.summary:
        console.print(table, "")
    say(f"Report: {plan.store.report_folder(plan.study.name)}/report.html")
    missing = report.results[report.results["status"] != "ok"]
    if len(missing):
        raise WorkFailed(f"{len(missing):,} results are missing: {missing['reason'].iloc[0]}")
    return report.results
